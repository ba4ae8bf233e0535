# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.difftest
DEV := $(VENV)/.difftest-dev
PYTEST := $(BIN)/python -P -m pytest -n auto
SUITE := $(PYTEST) --pyargs difftest.suite
# A few operators of each family, for the backends that build.
SAMPLE := add.Tensor remainder.Scalar gelu.default amin.default sum.dim_IntList addmm.default conv2d.default \
	avg_pool2d.default layer_norm.default softmax.int cross_entropy_loss.default index_select.default
# The optional backends' installations.
OLDER_TORCH ?= 2.13.0
OLDER := build/torch-$(OLDER_TORCH)
MEGENGINE := build/megengine
IREE := build/iree
# MegEngine has no build for a later Python.
PYTHON310 ?= $(shell python3.10 -c '' 2>/dev/null && echo python3.10 \
	|| ls "$$(pyenv root 2>/dev/null)"/versions/3.10.*/bin/python 2>/dev/null | tail -n 1)

.PHONY: run test test-quick test-all test-gpu test-versions test-megengine test-iree ledger lint clean

run: $(READY)
	$(BIN)/difftest run --backend compiled --backend onnx --time 2m --no-known --exit-zero

test: $(DEV)
	$(PYTEST) tests
	$(SUITE) --difftest-backend eager
	$(SUITE) --difftest-backend compiled --difftest-backend compiled-dynamic --difftest-backend onnx \
		$(addprefix --difftest-op aten.,$(SAMPLE))

test-quick: $(DEV)
	$(PYTEST) tests -m "not slow"

test-all: $(DEV)
	$(PYTEST) tests
	$(SUITE)

test-versions: $(DEV) $(OLDER)/.ready
	OLDER_TORCH_PYTHON=$(abspath $(OLDER)) $(PYTEST) tests/backends/test_versions.py

test-megengine: $(DEV) $(MEGENGINE)/.ready
	MEGENGINE_PYTHON=$(abspath $(MEGENGINE)) $(PYTEST) tests/backends/test_megengine.py

test-iree: $(DEV) $(IREE)/.ready
	PYTHONPATH=$(abspath $(IREE)) $(PYTEST) tests/backends/test_iree.py tests/backends/test_protocol.py -k iree

# The page's opening stays; its tables are made from corpus/known.
ledger: $(READY)
	cd docs && sed '/^<!-- /q' ledger.md >ledger.new && $(abspath $(BIN))/difftest ledger --known ../corpus/known >>ledger.new
	mv docs/ledger.new docs/ledger.md

# For a GPU machine that has the dependencies already: it installs nothing.
test-gpu: build/tree
	PYTHONPATH=$(abspath build/tree) $(PYTHON) -P -m pytest tests -m gpu

lint: $(DEV) build/tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p difftest
	cd build/tree && $(abspath $(BIN))/lint-imports --no-cache --config $(CURDIR)/pyproject.toml

# The package as it is installed, made of links, for tools that cannot follow setuptools' `package-dir`.
.PHONY: build/tree
build/tree:
	rm -rf $@ && mkdir -p $@
	cp -rs $(CURDIR)/difftest $@/
	cp -rs $(CURDIR)/corpus $(CURDIR)/oracles $(CURDIR)/strategies $@/difftest/

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "difftest needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(DEV): $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(OLDER)/.ready: constraints.txt
	$(PYTHON) -m venv $(OLDER)
	grep -v '^torch==' constraints.txt >$(OLDER)/constraints.txt
	$(OLDER)/bin/python -m pip install --quiet --constraint $(OLDER)/constraints.txt \
		torch==$(OLDER_TORCH) numpy onnx onnxruntime onnxscript
	touch $@

$(MEGENGINE)/.ready:
	@test -n "$(PYTHON310)" || { echo "MegEngine needs Python 3.10; set PYTHON310 to one" >&2; exit 1; }
	$(PYTHON310) -m venv $(MEGENGINE)
	$(MEGENGINE)/bin/python -m pip install --quiet megengine==1.13.0 'numpy<2'
	touch $@

# Beside the virtual environment, so that `make test` stays as quick afterwards. torch and onnx bring what it needs.
$(IREE)/.ready: constraints.txt | $(READY)
	rm -rf $(IREE)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps --target $(IREE) \
		iree-base-compiler iree-base-runtime
	touch $@

clean:
	rm -rf build dist .mypy_cache .ruff_cache .pytest_cache .hypothesis
