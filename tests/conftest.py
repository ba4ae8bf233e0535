import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["pytester"]
# Some tests take their kernels and models from benchmarks/, which is not installed.
sys.path.append(str(Path(__file__).parents[1]))
# Two workers of one thread each are faster than two that fight over the same cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
# No test may depend on what an earlier one left in the example database.
settings.register_profile("difftest-tests", database=None)
settings.load_profile("difftest-tests")

_WITHOUT_DIFFTEST = (
    "import runpy, sys; sys.modules['difftest'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


@pytest.fixture(autouse=True)
def gradients_stay_on():
    yield
    if (torch := sys.modules.get("torch")) and not torch.is_grad_enabled():
        torch.set_grad_enabled(True)
        pytest.fail("it left gradients switched off")


@pytest.fixture
def run_alone(tmp_path):
    """Runs a script in a fresh process in which difftest cannot be imported."""

    def run(script):
        command = [sys.executable, "-B", "-c", _WITHOUT_DIFFTEST, str(script)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
