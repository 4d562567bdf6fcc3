# Each target sets up all that it needs. For CUDA 13: make CUDA=cu13 samples
CUDA ?= cu12
PYTHON ?= python3
# Test processes. One test fills the GPU's memory, so with a GPU there is no other.
JOBS ?= $(if $(wildcard /dev/nvidiactl),0,2)
VERSIONS ?= 8.9,9.1,9.5,9.10,9.19,9.29

# The tests compare with PyTorch's CPU build, from a local wheel or from PyTorch's own index.
# PyPI's build would bring a second cuDNN, which overwrites ours.
TORCH := torch==2.13.0
TORCH_CPU_INDEX := https://download.pytorch.org/whl/cpu
PYTORCH ?= $(shell $(BIN)/python -m tools.floors $(CUDA) | sed -n 's/^torch==//p')
PYTORCH_TESTS := convert derived distributed drop_in forward_mode nn operators pytorch transforms wrap

VENV := .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
CYTHON_SOURCES := $(shell find cudnnfe include -name '*.pyx' -o -name '*.pxd')
COMPILED_PYTHON := $(shell grep -rl --include='*.py' '^. cython: ' cudnnfe)

# The stamps live in the environment, so that removing it starts everything afresh.
INSTALLED := $(VENV)/installed-$(CUDA).stamp
CHECKERS := $(VENV)/checkers.stamp
BUILT := build/extensions.stamp

.PHONY: samples test test-versions test-pytorch test-lowest lint coverage stubs docs benchmark notebooks build clean
.NOTPARALLEL:

samples: build
	$(BIN)/python -m samples

test: lint
	$(BIN)/python -m pytest --numprocesses=$(JOBS)

# Each version that the environment lacks takes about 1 GB in the user's cache.
test-versions: build $(CHECKERS)
	$(BIN)/python -m pytest --quiet --numprocesses=$(JOBS) --cudnn-versions=$(VERSIONS)

# Tests what leans on PyTorch's internals with another PyTorch: by default the oldest. It takes 4 GB
# in build/, and loads the environment's cuDNN.
test-pytorch: OTHER = build/torch-$(PYTORCH)
test-pytorch: build $(CHECKERS)
	[ -d $(OTHER) ] || { rm -rf $(OTHER).new && \
	    $(BIN)/python -m pip install --quiet --no-compile --no-warn-conflicts \
	        --target $(OTHER).new torch==$(PYTORCH) && \
	    rm -r $(OTHER).new/nvidia/cudnn $(OTHER).new/nvidia_cudnn* && \
	    ln -sr $(VENV)/lib/python*/site-packages/nvidia/cudnn $(OTHER).new/nvidia && \
	    mv $(OTHER).new $(OTHER); }
	PYTHONPATH=$(CURDIR)/$(OTHER) $(BIN)/python -m pytest --quiet --numprocesses=$(JOBS) \
	    $(PYTORCH_TESTS:%=tests/ops/test_%.py)

# Builds and tests a copy of the checkout with every dependency at its floor in pyproject.toml.
# Give it the oldest Python too: PYTHON=python3.10. TESTS=... picks the tests. The oldest PyTorch
# takes 5 GB, and pins a cuDNN that is too old for profiles, so the newest then replaces that.
test-lowest:
	mkdir -p $(LOWEST)
	git ls-files -z --cached --others --exclude-standard | xargs -0 cp -p --parents -t $(LOWEST)
	cd $(LOWEST) && $(PYTHON) -m venv .venv && . .venv/bin/activate && \
	    python -m pip install --quiet 'pip>=25.1' && \
	    python -m tools.floors $(CUDA) > floors.txt && \
	    pip install --quiet --constraint floors.txt --group build --group test --group pytorch && \
	    pip install --quiet --upgrade --no-deps --no-warn-conflicts nvidia-cudnn-$(CUDA) && \
	    pip install --quiet --constraint floors.txt --no-build-isolation --editable '.[$(CUDA)]' && \
	    python -m pytest --quiet $(TESTS)

# cython-lint looks for pycodestyle on the PATH.
lint: build $(CHECKERS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@echo cython-lint; PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $(CYTHON_SOURCES)
	PYTHONPATH=. $(BIN)/lint-imports --no-cache
	$(BIN)/python -m tools.stubs --check
	$(BIN)/python -m mypy
	$(BIN)/python -m mypy.stubtest cudnnfe --mypy-config-file pyproject.toml \
	    --allowlist tools/stubtest-allowlist.txt

coverage: build $(CHECKERS)
	$(BIN)/python -m pip install --quiet --group coverage
	PATH="$(CURDIR)/$(BIN):$$PATH" tools/coverage.sh

stubs: build $(CHECKERS)
	$(BIN)/python -m tools.stubs

docs: build
	$(BIN)/python -m tools.version_table
	$(BIN)/python -m tools.api_reference
	$(BIN)/python -m tools.kinds_page
	$(BIN)/python -m tools.faults_page
	$(BIN)/python -m tools.messages_page

benchmark: build $(CHECKERS)
	$(BIN)/python -m benchmarks

# This needs a GPU, and a PyTorch in the environment that can use it.
notebooks: build
	$(BIN)/python -m pip install --quiet --group notebooks
	$(BIN)/python -m tools.notebooks

build: $(BUILT)

clean:
	rm -rf build
	find cudnnfe -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# --group came with pip 25.1. Without isolation, later builds use the same Cython as the first.
$(INSTALLED): pyproject.toml | $(BIN)/python
	@for stamp in $(filter-out $@,$(wildcard $(VENV)/installed-*.stamp)); do \
	    echo "$(VENV) has another CUDA's cuDNN ($$stamp). Remove $(VENV), or set CUDA."; exit 1; \
	done
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group build
	$(BIN)/python -m pip install --no-build-isolation --editable '.[$(CUDA)]'
	touch $@
	mkdir -p build && touch $(BUILT)

$(CHECKERS): pyproject.toml | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --group test --group lint
	$(BIN)/python -c 'from benchmarks.wheel import headers; headers()'
	$(BIN)/python -m pip install --quiet --no-deps --no-index $(TORCH) 2>/dev/null || \
	    $(BIN)/python -m pip install --quiet --no-deps --index-url $(TORCH_CPU_INDEX) $(TORCH)
	$(BIN)/python -m pip install --quiet $(TORCH)
	touch $@

# Installing builds too, but only after make has read the stamp's time. So look again.
$(BUILT): $(CYTHON_SOURCES) $(COMPILED_PYTHON) $(wildcard cudnnfe/*/*/*.c) setup.py | $(INSTALLED)
	@if [ ! -e $@ ] || [ -n "$$(find $^ -newer $@)" ]; then \
	    echo "Building the extensions"; $(BIN)/python setup.py --quiet build_ext --inplace; \
	fi
	touch $@
