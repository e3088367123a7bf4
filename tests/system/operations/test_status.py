import subprocess
import sys

from operations_helpers import record_run


def test_status_imports_neither_prefect_tensorflow_nor_pandas(workspace):
    record_run(workspace, model="first")
    script = (
        "import sys; from nightaudit.cli.app import app; app(['status'], standalone_mode=False);"
        "assert not {'prefect', 'tensorflow', 'keras', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=workspace.root, check=True, capture_output=True)
