"""`difftest replay --sanitize`: a finding's reproducer under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from difftest.backends.extension import toolchain
from difftest.commands import replay
from difftest.core.errors import UsageError
from difftest.engine.storage import finding_files, setups
from difftest.repro import reproducer

_PROGRAM = "compute-sanitizer"
# Python exits with neither of these, so they are the sanitizer's own.
_FOUND_ERRORS = 86
_DID_NOT_RUN = 255


def sanitize(path: Path, console: Console) -> int:
    path = replay.find(path)
    finding = finding_files.load(path)
    script = (path if path.is_dir() else path.parent).resolve() / reproducer.SCRIPT
    if not script.is_file():
        raise UsageError(f"{finding.id} has no {script.name} to run: {finding.analysis.caveat or 'it is missing'}")
    if not (device := setups.read(finding.observed.setup).device).startswith("cuda"):
        raise UsageError(f"{finding.id} was found on {device}, and {_PROGRAM} sees only what runs on a GPU")
    command = [_program(), "--tool", "memcheck", "--error-exitcode", str(_FOUND_ERRORS)]
    # The caching allocator carves tensors out of large blocks, inside which an overrun is no fault.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    try:
        code = subprocess.run([*command, sys.executable, str(script)], env=environment).returncode
    except OSError as error:
        raise UsageError(f"{command[0]} could not be started: {error.strerror}") from None
    status, words, style = {
        0: (0, f"It passes, and {_PROGRAM} found no bad access.", "bold green"),
        _FOUND_ERRORS: (1, f"{_PROGRAM} found errors; they are listed above.", "bold red"),
        _DID_NOT_RUN: (3, f"It was not judged: {_PROGRAM} could not run it.", "bold yellow"),
    }.get(code, (1, f"It still fails, with status {code}. Any bad access is listed above.", "bold red"))
    console.print(Text(words, style), soft_wrap=True)
    return status


def _program() -> str:
    home = toolchain.cuda_home()
    found = shutil.which(_PROGRAM) or (home and shutil.which(_PROGRAM, path=home / "bin"))
    if not found:
        raise UsageError(
            f"{_PROGRAM} was not found on PATH or beside nvcc. It is part of the CUDA toolkit: install that, "
            "or NVIDIA's package cuda-sanitizer."
        )
    return found
