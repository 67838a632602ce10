# Each target sets up .venv first. EXTRAS=cuda12 or EXTRAS=cuda13 adds CuPy and cuML to it.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?=
ARGS ?=

BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal
comma := ,
# Installing compiles the C++, with a compiler of its own where the machine has none.
PACKAGE := pyproject.toml $(wildcard krkgpu/solver/core/*) krkgpu/solver/method.py

.PHONY: bench quick suite dev test test-all test-oldest lint microbench gpu-check gpu-cost clean

bench: $(VENV)/.has-base-$(EXTRAS)
	$(BIN)/python -m krkgpu bench $(ARGS)

quick: $(VENV)/.has-base-$(EXTRAS)
	$(BIN)/python -m krkgpu bench --quick $(ARGS)

suite: $(VENV)/.has-base-$(EXTRAS)
	$(BIN)/python -m krkgpu suite $(ARGS)

dev: $(VENV)/.has-test-$(EXTRAS) $(VENV)/.has-lint-$(EXTRAS)

test: $(VENV)/.has-test-$(EXTRAS)
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/.has-test-$(EXTRAS)
	$(PYTEST) $(ARGS)

# The estimators on the oldest scikit-learn that pyproject.toml allows, which hides the newer one.
test-oldest: $(VENV)/.has-test-$(EXTRAS)
	$(pip_install) --no-deps --upgrade --target $(VENV)/oldest "scikit-learn==1.6.*"
	PYTHONPATH=$(abspath $(VENV)/oldest) $(PYTEST) -m "not slow" tests/estimators $(ARGS)

lint: $(VENV)/.has-lint-$(EXTRAS)
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m bench.lint_cpp

microbench: $(VENV)/.has-test-$(EXTRAS)
	$(BIN)/python -m pytest bench $(ARGS)

# In .venv if there is one. Else in the active Python, where nothing is installed.
gpu-check: $(if $(wildcard $(BIN)/python),$(VENV)/.has-check-$(EXTRAS))
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) bench/gpu_check.py $(ARGS)

gpu-cost: $(VENV)/.has-test-$(EXTRAS)
	$(BIN)/python -m bench.gpu_cost

clean:
	rm -rf $(VENV)

$(VENV)/.has-pip:
	$(PYTHON) bench/make_venv.py $(VENV) && touch $@

# $(call install,EXTRA) installs the package with that extra and with EXTRAS.
extras = $(if $(and $(1),$(EXTRAS)),$(1)$(comma)$(EXTRAS),$(1)$(EXTRAS))
pip_install = $(BIN)/python -m pip install --quiet --disable-pip-version-check
# For the CUDA extras, an old pip downloads one toolkit after another in search of a set that fits.
install = $(if $(EXTRAS),$(pip_install) --upgrade pip &&) $(pip_install) \
	--editable ".$(if $(call extras,$(1)),[$(call extras,$(1))])" && touch $@

$(VENV)/.has-base-$(EXTRAS): $(PACKAGE) | $(VENV)/.has-pip
	$(call install,)

$(VENV)/.has-check-$(EXTRAS): $(PACKAGE) | $(VENV)/.has-pip
	$(BIN)/python -c "import pytest, hypothesis" 2>/dev/null || { $(call install,check); }

$(VENV)/.has-test-$(EXTRAS): $(PACKAGE) | $(VENV)/.has-pip
	$(call install,test)

$(VENV)/.has-lint-$(EXTRAS): pyproject.toml | $(VENV)/.has-pip
	$(call install,lint)
