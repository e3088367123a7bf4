import os
import subprocess
import sys


def test_check_ignores_pandera_variables_and_imports_neither_tensorflow_nor_prefect(tmp_path):
    (tmp_path / "bank.csv").write_text("date,amount\n2024-07-13,5.00\n2024-07-14,2.00\n2024-07-14,abc\n")
    command = [sys.executable, "-X", "importtime", "-c", "from nightaudit.cli.app import main; main()"]
    pandera_variables = {"PANDERA_VALIDATION_ENABLED": "False", "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"}
    process = subprocess.run(
        [*command, "check", "transactions", "bank.csv"],
        cwd=tmp_path,
        env=os.environ | pandera_variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "1 quarantined" in process.stdout
    assert not {"tensorflow", "prefect"} & {line.split()[-1] for line in process.stderr.splitlines()}
