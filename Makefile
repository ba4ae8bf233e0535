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
# The oldest versions that pyproject.toml allows. Some have no wheels for a Python after 3.12.
OLDEST := build/oldest
OLDEST_TESTS := tests/backends/onnx tests/commands/test_onnx_files.py tests/commands/test_reports.py tests/engine/storage \
	tests/engine/check/test_check.py::test_a_strategys_inputs_are_shrunk_by_hypothesis \
	tests/engine/model/test_models.py::test_a_wrong_operator_is_placed_and_reduced tests/test_plugin.py
# The optional backends' installations.
OLDER_TORCH ?= 2.13.0
OLDER := build/torch-$(OLDER_TORCH)
MEGENGINE := build/megengine
IREE := build/iree
OPENVINO := build/openvino
MODELS := build/models
# MegEngine has no build for a later Python.
PYTHON310 ?= $(shell python3.10 -c '' 2>/dev/null && echo python3.10 \
	|| ls "$$(pyenv root 2>/dev/null)"/versions/3.10.*/bin/python 2>/dev/null | tail -n 1)

.PHONY: run test test-quick test-all test-gpu test-oldest test-versions test-megengine test-iree test-openvino \
	test-models ledger lint clean

run: $(READY)
	$(BIN)/difftest run --backend compiled --backend onnx --time 2m --no-known --exit-zero

test: $(DEV)
	$(PYTEST) tests -m "not exhaustive"
	$(SUITE) --difftest-backend eager
	$(SUITE) --difftest-backend compiled --difftest-backend compiled-dynamic --difftest-backend onnx \
		$(addprefix --difftest-op aten.,$(SAMPLE))

test-quick: $(DEV)
	$(PYTEST) tests -m "not slow and not exhaustive"

test-all: $(DEV)
	$(PYTEST) tests
	$(SUITE)

# A typer that does not suit click fails in the help, or lets a missing argument through.
test-oldest: $(OLDEST)/.ready
	$(OLDEST)/bin/difftest run --help >/dev/null
	$(OLDEST)/bin/difftest replay 2>&1 | grep 'Missing argument'
	$(OLDEST)/bin/python -P -m pytest $(OLDEST_TESTS)
	$(OLDEST)/bin/python -P -m pytest --pyargs difftest.suite --difftest-op aten.addmm.default --difftest-op aten.gelu.default \
		--difftest-cases 4 $(addprefix --difftest-backend ,eager compiled onnx onnx-dynamic)

test-versions: $(DEV) $(OLDER)/.ready
	OLDER_TORCH_PYTHON=$(abspath $(OLDER)) $(PYTEST) tests/backends/remote/test_versions.py

test-megengine: $(DEV) $(MEGENGINE)/.ready
	MEGENGINE_PYTHON=$(abspath $(MEGENGINE)) $(PYTEST) tests/backends/megengine

test-iree: $(DEV) $(IREE)/.ready
	PYTHONPATH=$(abspath $(IREE)) $(PYTEST) tests/backends/iree tests/backends/test_protocol.py -k iree

test-openvino: $(DEV) $(OPENVINO)/.ready
	PYTHONPATH=$(abspath $(OPENVINO)) $(PYTEST) tests/backends/openvino tests/backends/test_protocol.py -k openvino

# It downloads five models from Hugging Face. One at a time, since the largest needs several gigabytes.
test-models: $(MODELS)/.ready
	DIFFTEST_TEST_MODELS=1 $(MODELS)/bin/python -P -m pytest tests/pretrained
	$(MODELS)/bin/python -m benchmarks.pretrained speed

# The page's opening stays; its tables are made from corpus/known.
ledger: $(READY)
	cd docs && sed '/^<!-- /q' ledger.md >ledger.new && $(abspath $(BIN))/difftest ledger --known ../corpus/known >>ledger.new
	mv docs/ledger.new docs/ledger.md

# For a GPU machine that has the dependencies already: it installs nothing. DEVICE=standin rehearses it with no GPU.
DEVICE ?= cuda
test-gpu: build/tree
	PYTHONPATH=$(abspath build/tree)$${PYTHONPATH:+:$$PYTHONPATH} DIFFTEST_TEST_DEVICE=$(DEVICE) \
		DIFFTEST_TEST_SUMMARY=$(abspath build/gpu-summary.md) \
		$(PYTHON) -P -m pytest tests/gpu -n $(if $(filter standin,$(DEVICE)),0,4) --dist worksteal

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

# Each dependency is pinned to its minimum, and one that has none is an error. What they need in turn is left to pip.
$(OLDEST)/.ready: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -c 'import tomllib; project = tomllib.load(open("$<", "rb"))["project"]; \
		print(*("{}=={}".format(*line.split(">=")) for line in project["dependencies"]), sep="\n")' >$(OLDEST)/minimums.txt
	$(OLDEST)/bin/python -m pip install --quiet --requirement $(OLDEST)/minimums.txt --editable . pytest-timeout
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

# With its telemetry's package, as users have it, so that the tests can show that it stays off.
$(OPENVINO)/.ready: constraints.txt | $(READY)
	rm -rf $(OPENVINO)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps --target $(OPENVINO) \
		openvino openvino-telemetry
	touch $@

# Its own environment, so that `make test` never comes to lean on transformers.
$(MODELS)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(MODELS)
	$(MODELS)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[record]' pytest-timeout torchao
	touch $@

clean:
	rm -rf build dist .mypy_cache .ruff_cache .pytest_cache .hypothesis
