"""Settings of the reports."""

from typing import Literal

from pydantic import Field

from nightaudit.settings.section import Section

QueueOrder = Literal["expected_loss", "risk"]


class ReportSettings(Section):
    """The contents of the reports."""

    mask_cards: bool = True
    """Show a card number in the queue as its last four digits and a tag that distinguishes cards."""
    queue_length: int = Field(default=200, ge=1, le=500)
    """The maximum number of cases on the page, for scores and for rules each. alerts.csv has every alert."""
    queue_order: QueueOrder = "expected_loss"
    """The order of the cases: "expected_loss" (probability of fraud times amount) or "risk". Until there are
    enough labels for probabilities, it is by risk."""
