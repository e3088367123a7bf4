"""Settings of the fraud detector and its alert threshold."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from nightaudit.settings.loss import LossSettings, RankerLoss, ReconstructionLoss
from nightaudit.settings.network import DenseNetwork, NetworkSettings, merge_with_defaults
from nightaudit.settings.section import Section
from nightaudit.settings.sources import Role

_AUTOENCODER = NetworkSettings(layer="lstm", widths=(16,), activation="tanh")
_RANKER = NetworkSettings(widths=(48, 24), activation="relu")


class ThresholdSettings(Section):
    """The alert threshold. Each retraining computes it on recent held-out rows."""

    rule: Literal["percentile", "alerts_per_day", "precision", "cost"] = "percentile"
    """Which setting below applies. With too few labels, precision and cost fall back to percentile."""

    percentile: float = Field(default=99.5, gt=50, lt=100)
    """The percentage of normal transactions that score below the threshold."""

    alerts_per_day: PositiveFloat = 50
    """The target number of alerts per day, at the recent transaction volume."""

    precision: float = Field(default=0.5, gt=0, le=1)
    """The target fraction of alerts that are frauds."""

    review_cost: PositiveFloat = 5
    """The cost of one review. The cost rule alerts where probability times amount exceeds it."""


class DetectorSettings(Section):
    """The models that rank transactions."""

    roles: dict[str, Role] = {}
    """Overrides the role of an extra column: number, category, identifier or ignore, as in
    { device = "identifier" }. Personal attributes such as sex and age are used only if given a role here."""

    loss: ReconstructionLoss = LossSettings(name="temporal_anomaly")
    """The autoencoder's loss. `nightaudit losses` lists the choices and their parameters."""

    network: Annotated[NetworkSettings, merge_with_defaults(_AUTOENCODER)] = _AUTOENCODER
    """The autoencoder's layers. network = "lstm" gives larger ones, of widths 64 and 32."""

    window: int = Field(default=6, ge=2, le=200)
    """The autoencoder's sequence length: the number of an account's latest payments that it reads."""

    ranker_loss: RankerLoss = LossSettings(name="binary_crossentropy")
    """The loss of the network that learns from labels: binary_crossentropy, amount_weighted or dice."""

    ranker_network: Annotated[DenseNetwork, merge_with_defaults(_RANKER)] = _RANKER
    """The layers of each member of the ensemble that learns from labels."""

    lookback_days: int = Field(default=60, ge=14)
    """A score depends on no transaction more than this many days before it."""

    training_days: PositiveInt = 270
    """The training window: training samples its rows from this many of the newest days."""

    training_rows: int = Field(default=1_000_000, ge=1000)
    """Limits the training window to this many rows, but to no less than two weeks."""

    label_maturity_days: PositiveFloat = 30
    """If frauds are reported whether alerted or not, a transaction unlabelled for this long is legitimate."""

    seed: NonNegativeInt = Field(default=0, lt=2**32)
    """The same data, settings and seed give the same model."""

    threshold: ThresholdSettings = ThresholdSettings()

    def compute_fingerprint(self) -> str:
        """Return the fingerprint without `threshold`, which can change without retraining."""
        return Section.compute_fingerprint(self.model_copy(update={"threshold": ThresholdSettings()}))

    @field_validator("network")
    @classmethod
    def _validate_autoencoder(cls, network: NetworkSettings) -> NetworkSettings:
        if network.layer != "lstm":
            raise ValueError('the autoencoder reads sequences: set layer = "lstm"')
        if network.has_non_negative_output:
            raise ValueError(
                f'output_activation = "{network.output_activation}" is never negative, '
                "but z-scores can be negative"
            )
        return network
