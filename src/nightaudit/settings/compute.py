"""Where the heavy stages run."""

from pydantic import Field, NonNegativeInt

from nightaudit.settings.section import Section


class ComputeSettings(Section):
    """Where transactions are read, scored and checked against rules."""

    dask: NonNegativeInt | str = 0
    """0 for this process, a number of local Dask workers, or a scheduler's address (tcp://host:8786)."""

    retrain_timeout_minutes: float = Field(default=120, gt=0, le=7 * 24 * 60)
    """Stop retraining the transactions model after this long. The run still publishes its alerts."""
