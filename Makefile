# `make run` and `make test` install whatever they need first.

BIN := .venv/bin
CONFIG ?= configs/lab.toml
JOBS ?= $(shell nproc)

sources = $(sort $(shell find $(1) -type f $(2) -not -path '*/__pycache__/*'))
BUILT_FROM := CMakeLists.txt pyproject.toml $(call sources,layers harness configs)
CODE := layers harness layerprof tests benchmarks examples
CPP := $(call sources,$(wildcard $(CODE)),'(' -name '*.[ch]pp' -o -name '*.c' -o -name '*.cu' -o -name '*.h' ')')
OPTIONAL_TESTS := --ignore tests/peer --ignore tests/cluster

# Tests start hundreds of Python processes, each of which would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install test test-fast lint test-cpp test-python test-peer test-cluster test-cuda packages test-packages clean
.NOTPARALLEL:

run: install
	@$(BIN)/layerprof run "$(CONFIG)"

install: packages .venv/installed

packages:
	@scripts/install-packages run

test-packages:
	@scripts/install-packages run test

.venv/created:
	@echo "Making a virtual environment in .venv"
	@"$$(scripts/find-python)" -m venv .venv
	@$(BIN)/pip install --quiet 'pip>=25.1'
	@touch $@

.venv/installed: .venv/created $(BUILT_FROM)
	@echo "Building and installing layerprof; the first time takes a few minutes"
	@$(BIN)/pip install --quiet --group build
	@$(BIN)/pip install --quiet --no-build-isolation -C build-dir=build/package --editable .
	@$(BIN)/python -m compileall -q layerprof
	@touch $@

.venv/group-%: .venv/created pyproject.toml
	@echo "Installing the Python packages for $*"
	@$(BIN)/pip install --quiet --group $*
	@touch $@

# Side by side, each uses the CPUs that the other's serial steps leave idle.
test: test-packages
	@$(MAKE) --no-print-directory test-cpp & cpp=$$!; \
	  $(MAKE) --no-print-directory lint; lint=$$?; wait $$cpp && exit $$lint
	@$(MAKE) --no-print-directory test-python

lint: test-packages .venv/group-test install
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --no-cache --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@echo layers/simd includes no layer && ! grep -rP '#include "layers/(?!simd/)\w+/' layers/simd
	@echo clang-format && clang-format-22 --dry-run --Werror $(CPP)
	@echo clang-tidy && scripts/clang-tidy $(filter %.cpp,$(CPP))

test-cpp: test-packages
	cmake -S . -B build/sanitized -G Ninja -DLAYERPROF_TESTS=ON -DLAYERPROF_SANITIZE=ON
	cmake --build build/sanitized --parallel $(JOBS)
	ctest --test-dir build/sanitized --parallel $(JOBS) --output-on-failure

test-python: test-packages install .venv/group-test
	$(BIN)/pytest -q $(OPTIONAL_TESTS) -n $(JOBS) --dist loadfile

# The tests that compile nothing and run no real sweep.
test-fast: install .venv/group-test
	$(BIN)/pytest -q $(OPTIONAL_TESTS) -n $(JOBS) --dist loadfile -m 'not slow'

test-peer: install .venv/group-test .venv/group-peer
	$(BIN)/pytest -q tests/peer

test-cluster: install .venv/group-test
	@scripts/install-packages cluster
	scripts/with-slurm $(BIN)/pytest -q tests/cluster

test-cuda: install .venv/group-test
	$(BIN)/pytest -q -rs tests/cuda

clean:
	rm -rf .venv build
