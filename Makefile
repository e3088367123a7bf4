VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
# Each worker has one core, on which the idle threads of NumPy, scikit-learn and TensorFlow would spin.
# Files run in directory order: by default xdist would start the files with a few long tests last.
PYTEST := OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint pytest test-unit test-model test-integration test-system stored-workspace lock

demo: .venv/installed
	$(BIN)/nightaudit demo

test: lint pytest

# The unit tier runs in its own processes, where it can check that TensorFlow and Prefect are not imported.
# The other tiers share theirs, so that each worker starts Prefect and trains the fixture models only once.
pytest: test-unit
	$(PYTEST) --ignore tests/unit

test-unit test-model test-integration test-system: test-%: .venv/installed-dev
	$(PYTEST) tests/$*

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

stored-workspace: .venv/installed-dev
	$(BIN)/python tests/store_workspace.py

# Only this target needs uv.
lock:
	uv pip compile pyproject.toml --upgrade --all-extras --universal --python-version $(VERSION) \
		--no-header --no-annotate --quiet --output-file requirements.lock

WRONG_PYTHON = nightaudit needs Python $(VERSION), the newest that TensorFlow is built for, and did not find it \
as $(PYTHON). Install it, as with: uv python install $(VERSION). Or name it: make demo PYTHON=/path/to/python

# pip's own error for an unsupported platform does not name the cause.
define CHECK_PLATFORM
import platform, sys
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    sys.exit("There is no TensorFlow for an Intel Mac. Use Linux, in a container if need be."
             " On Apple silicon, use a Python built for arm64.")
endef
export CHECK_PLATFORM

# The target name contains the version, so that a .venv of another Python version is recreated.
$(BIN)/pip$(VERSION):
	@$(PYTHON) --version 2>&1 | grep -qF "Python $(VERSION)." || { echo "$(WRONG_PYTHON)" >&2; exit 1; }
	@$(PYTHON) -c "$$CHECK_PLATFORM"
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml requirements.lock $(BIN)/pip$(VERSION)
	@echo "Installing nightaudit into .venv; TensorFlow makes this take a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock $(BIN)/pip$(VERSION)
	@echo "Installing nightaudit and its test tools into .venv."
	$(INSTALL) --editable '.[dev,dask,postgres,s3,sftp]'
	touch $@ .venv/installed
