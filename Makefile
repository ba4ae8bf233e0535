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

.PHONY: run test test-quick test-all test-gpu lint clean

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

clean:
	rm -rf build dist .mypy_cache .ruff_cache .pytest_cache .hypothesis
