import os
import subprocess
import sys

import pytest

# Runs scripts as if difftest were not installed, and prints how each ended.
WITHOUT_DIFFTEST = """
import runpy, sys
sys.modules["difftest"] = None
for script in sys.argv[1:]:
    try:
        runpy.run_path(script, run_name="__main__")
        print("passed")
    except Exception as error:
        print(type(error).__name__)
"""


@pytest.fixture(scope="module", autouse=True)
def build_cache(tmp_path_factory):
    """One cache for the whole run, xdist's workers included, unless TORCH_EXTENSIONS_DIR names a warm one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "extensions"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", os.environ.get("TORCH_EXTENSIONS_DIR", str(folder)))
        patch.setenv("MAX_JOBS", os.environ.get("MAX_JOBS", "1"))
        yield


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def python():
    def run(*arguments):
        command = [sys.executable, "-P", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture(scope="session")
def reproduce(python):
    return lambda *scripts: python("-c", WITHOUT_DIFFTEST, *scripts).stdout.split()
