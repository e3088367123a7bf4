"""A nightly job that checks transaction files, ranks fraud, prices cars and publishes reports."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightaudit.transactions.model.detector import FraudDetector

__all__ = ["FraudDetector"]

# Prefect, TensorFlow and Arrow read these variables on import, and every entry point imports this first.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    KERAS_BACKEND="tensorflow",
)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN logs a banner at any log level. Disabling it also makes results less dependent on the CPU.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Lets Arrow reuse memory that NumPy frees. Arrow's own allocator retains about 330 MB more on a large run.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def __getattr__(name: str) -> object:
    """Import the detector on first use, since it imports TensorFlow."""
    if name != "FraudDetector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nightaudit.transactions.model.detector import FraudDetector

    return FraudDetector
