# `make demo` and `make test` each set up their own environment, in .venv.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

# The extra that matches the NVIDIA driver; nothing on a machine without one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/cuda\1/p')
# On a machine with an AMD GPU, the release of its ROCm, which hip-python must match.
AMD_DRIVER ?= /dev/kfd
ROCM_PATH ?= /opt/rocm
ifneq ($(wildcard $(AMD_DRIVER)),)
ROCM := $(shell cut -d. -f1,2 $(ROCM_PATH)/.info/version 2>/dev/null)
endif
ifneq ($(ROCM),)
export LD_LIBRARY_PATH := $(LD_LIBRARY_PATH)$(if $(LD_LIBRARY_PATH),:)$(ROCM_PATH)/lib
endif
# With no GPU to use, a time limit keeps the demo to about a minute.
DEMO_OPTIONS ?= $(if $(CUDA)$(ROCM),,--device cpu --time-limit 30)
SOURCES := $(wildcard kernels/* examples/*.cu examples/*/*.cu autotune/compile/*.h autotune/measure/*.cu \
	autotune/frontends/gt4py/*.cuh autotune/frontends/gt4py/model/*.h)

.PHONY: demo test lint clean

# First the sweeps that real GPUs measured, then one of this machine. Only the report reads
# that one, so that its notes are printed once.
demo: $(VENV)/.installed
	$(BIN)/autotune table statistics cache
	$(BIN)/autotune analyze cache/tridiagonal-float64-column-*
	$(BIN)/autotune plot violin cache/tridiagonal-* -o $(DEMO)/violin.png
	$(BIN)/autotune plot centrality cache/tridiagonal-* -o $(DEMO)/centrality.png
	$(BIN)/autotune tune tridiagonal --cache $(DEMO)/results $(DEMO_OPTIONS)
	$(BIN)/autotune report cache/tridiagonal-float64-* cache $(DEMO)/results -o $(DEMO)/report

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 8 $(PYTEST_OPTIONS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

clean:
	rm -rf build dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(CUDA),[$(CUDA)])' \
		$(if $(ROCM),'hip-python==$(ROCM).*')
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
