PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
# uv finds or downloads that Python. If uv is not installed, any python3 installs it in .uv.
UV ?= $(shell command -v uv || echo .uv/bin/uv)

.PHONY: demo test test-cluster test-examples test-gpu lint

demo: $(VENV)/.installed
	$(BIN)/harness sweep demo

test: $(VENV)/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not cluster and not examples"

test-cluster: $(VENV)/.installed
	$(BIN)/pytest -m cluster

test-examples: $(VENV)/.installed
	$(BIN)/pytest --numprocesses 2 -m examples

test-gpu: $(VENV)/.installed
	@$(BIN)/python -m tests.support.require_gpu
	$(BIN)/pytest -k cuda tests/models tests/methods tests/training tests/sweep/test_devices.py

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p harness
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml constraints.txt .python-version | $(filter .uv/bin/uv,$(UV))
	test -e $(BIN)/python || "$(UV)" venv --no-project --python "$(PYTHON)" $(VENV)
	@$(BIN)/python --version | grep -qF " $(PYTHON_VERSION)." || { \
	  echo "$(VENV) does not have Python $(PYTHON_VERSION). Remove it, or set VENV to another directory." >&2; \
	  exit 1; }
	"$(UV)" pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
	  --editable ".[test,lint]"
	touch $@

# From the parent of the clone, where .python-version does not redirect a pyenv shim.
.uv/bin/uv:
	cd .. && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
