"""Card numbers are masked in the logs of a process that imports a flow."""

import os
import subprocess
import sys


def test_importing_a_flow_masks_its_own_logs_and_preserves_other_logging_and_the_environment():
    script = """
import logging, os
factory = logging.getLogRecordFactory()
logging.basicConfig(format="%(message)s")
import nightaudit.flows.transactions
assert logging.getLogRecordFactory() is factory and os.environ["PANDERA_VALIDATION_ENABLED"] == "False"
for name in ("nightaudit.made.later", "prefect.made.later", "theirs"):
    logging.getLogger(name).error("%s %s", name, "4111111111111234")
"""
    env = os.environ | {"PANDERA_VALIDATION_ENABLED": "False"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    )
    assert result.stderr.splitlines() == [
        "nightaudit.made.later ****1234",
        "prefect.made.later ****1234",
        "theirs 4111111111111234",
    ]
