"""Finding the programs that build an extension."""

import functools
import logging
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import torch

from difftest.core.errors import UsageError

_log = logging.getLogger(__name__)
_USUAL_CUDA_HOME = "/usr/local/cuda"
_NVCC_SECONDS = 30


def search_path() -> str:
    """PATH with Python's scripts folder, where pip puts ninja. Only an activated environment has that on PATH."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def require(cuda: bool) -> None:
    """Raises `UsageError`, saying what to install, unless the compilers and ninja are there."""
    compiler = (shlex.split(os.environ.get("CXX", "")) or ["c++"])[0]
    if not shutil.which(compiler, path=search_path()):
        raise UsageError(
            f"no C++ compiler was found (looked for {compiler}). Install g++ or clang++, or name one in CXX."
        )
    if not shutil.which("ninja", path=search_path()):
        raise UsageError("ninja, which builds extensions, was not found. Run `pip install ninja`.")
    if cuda and not torch.version.cuda:
        raise UsageError(f"torch {torch.__version__} cannot build CUDA code. Install a CUDA build of torch.")
    if cuda and cuda_home() is None:
        raise UsageError(
            f"nvcc was not found. Install the CUDA toolkit {torch.version.cuda}, which this torch was built "
            "with, and put its nvcc on PATH or set CUDA_HOME to the folder that holds bin/nvcc."
        )


def cuda_home() -> Path | None:
    """The toolkit's folder. torch takes the one above the nvcc on PATH, which is wrong for a wrapper or link."""
    given = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc")
    homes = [given] if given else [nvcc and _home_of(nvcc), _USUAL_CUDA_HOME]
    return next((Path(home) for home in homes if home and Path(home, "bin", "nvcc").is_file()), None)


@functools.cache
def _home_of(nvcc: str) -> str:
    """A dry run makes nvcc say where it really lives."""
    command = [str(Path(nvcc).resolve()), "--dryrun", "-E", "-x", "cu", os.devnull]
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=_NVCC_SECONDS).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        _log.info("%s did not say where its toolkit is: %s", nvcc, error)
        return ""
    here = re.search(r"^#\$ _HERE_=(.+)$", said, re.MULTILINE)
    return str(Path(here[1] if here else command[0] + "/..").resolve().parent)


def architectures() -> str:
    """What device code is built for: TORCH_CUDA_ARCH_LIST, or else the visible GPUs."""
    if given := os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return given
    if not torch.cuda.is_available():
        raise UsageError("there is no GPU to build for. Name one, as in TORCH_CUDA_ARCH_LIST=9.0.")
    found = {torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())}
    return ";".join(f"{major}.{minor}" for major, minor in sorted(found))
