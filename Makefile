PYTHON ?= python3
BIN := .venv/bin
# For development only. The pin lets pip take a local CPU build where one is offered.
TORCH := torch==2.13.0
PYTEST := -m pytest -q -n auto --dist worksteal

NEWEST := .venv-newest/bin/python
# The tests that rely on the interfaces of other libraries.
LIBRARY_TESTS := $(patsubst %,tests/test_%.py, \
	additive raw_tables \
	both_searches bounded_steps callbacks dask dask_inputs device_faults display docs \
	estimator_checks examples export export_wrappers guide labels migration \
	model_tools multi_label nn rule_labels serving sparsify stored_models tensors)
DEPRECATIONS := DeprecationWarning FutureWarning PendingDeprecationWarning

# Modules are compiled as they are first used, which saves minutes of set-up.
INSTALL := -m pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint docs test-installs test-oldest test-newest

demo: .venv/package
	$(BIN)/python examples/letter.py

test: .venv/ready
	$(BIN)/python $(PYTEST) -m "not slow"

test-all: .venv/ready
	$(BIN)/python $(PYTEST)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy skspw

# It reads every page afresh, as a cached one would not repeat its warnings.
docs: .venv/ready
	$(BIN)/python -m sphinx -q -E -W -b html docs build/site

test-installs: .venv/ready
	$(BIN)/python -m pytest -q -rs tests/test_installs.py

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python $(INSTALL) $(TORCH) -r requirements-oldest.txt \
		-r requirements-dev.txt
	.venv-oldest/bin/python $(PYTEST)

test-newest: .venv-newest/ready
	$(NEWEST) $(PYTEST) -m "not slow" $(DEPRECATIONS:%=-W error::%) $(LIBRARY_TESTS)

# pip's torch for Linux has several GB of CUDA libraries, and conda-forge's has none.
$(NEWEST):
	micromamba create -q -y -p $(CURDIR)/.venv-newest -c conda-forge \
		python=3.13 pytorch-cpu pip

# pip upgrades only the packages that are named, which leaves torch as it is.
.venv-newest/ready: pyproject.toml requirements-dev.txt | $(NEWEST)
	$(NEWEST) $(INSTALL) --upgrade numba dask matplotlib pandas \
		-r requirements-serve.txt -r requirements-dev.txt
	touch $@

# The package and its own dependencies, which are all that the demo needs.
.venv/package: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) $(TORCH) -e .
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/ready: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) $(TORCH) -r requirements-dev.txt
	touch $@
