"""The part of a saved detector that can be read without TensorFlow."""

from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.features.feature_set import FeatureSet
from nightaudit.transactions.features.profile import Profile
from nightaudit.transactions.model.calibration import Calibration

MANIFEST_FILE = "detector.json"


class Manifest(Record):
    settings: DetectorSettings
    """Those of training. A model scores with them, whatever the workspace's are by then."""
    fingerprint: str
    """Of `settings`, and of the user's files that they named at the time."""
    profile: Profile
    calibration: Calibration | None
    daily_row_count: float
    """The mean number of transactions on the last days of training."""
    threshold: float = 0
    is_cost_threshold: bool = False
    """Whether `threshold` applies to the expected loss, and not to the score."""
    threshold_note: str = ""
    """Why the threshold rule could not be followed, if it could not."""

    def create_feature_set(self) -> FeatureSet:
        return FeatureSet(self.profile, self.settings.lookback_days, self.settings.window)
