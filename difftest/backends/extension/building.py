"""Building an extension's sources once, for every process that needs them."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from difftest.backends.extension import toolchain
from difftest.core.errors import UsageError

_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)
_INCLUDE_FLAG = re.compile(r"(?:^|\s)(?:-I|-isystem|-iquote)\s*(\S+)")
# Variables that change what the compilers make of the same sources.
_VARIABLES = ("CXX", "CC", "CPATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
# ninja's progress, and the commands that it echoes, which run to a screenful each.
_NOISE = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: |.*-DTORCH_EXTENSION_NAME=|.*No CUDA runtime is found")
_MOST_LINES = 60
_OPTIONS = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")


@dataclass(frozen=True)
class Recipe:
    """All that decides one build of an extension. Paths are absolute. Without `cuda`, `.cu` files compile as C++."""

    label: str
    sources: tuple[str, ...]
    cuda: bool
    extra_cflags: tuple[str, ...] = ()
    extra_cuda_cflags: tuple[str, ...] = ()
    extra_ldflags: tuple[str, ...] = ()
    extra_include_paths: tuple[str, ...] = ()

    @cached_property
    def files(self) -> dict[Path, bytes]:
        """The sources, and the user's own headers that they reach."""
        flagged = _INCLUDE_FLAG.findall(" ".join((*self.extra_cflags, *self.extra_cuda_cflags)))
        folders = [Path(folder) for folder in (*self.extra_include_paths, *flagged)]
        found: dict[Path, bytes] = {}
        waiting = [Path(source) for source in self.sources]
        while waiting:
            if (path := waiting.pop()) in found:
                continue
            try:
                found[path] = path.read_bytes()
            except OSError as error:
                raise UsageError(f"{self.label}: cannot read {path}: {error.strerror}") from None
            for name in _INCLUDE.findall(found[path]):
                candidates = (folder / os.fsdecode(name) for folder in (path.parent, *folders))
                waiting += [candidate.resolve() for candidate in candidates if candidate.is_file()]
        return found

    @cached_property
    def name(self) -> str:
        """The build's TORCH_EXTENSION_NAME, which changes whenever the library would."""
        linked = (flag for flag in self.extra_ldflags if flag.endswith((".a", ".o")))
        setting = (
            [(path.name, content) for path, content in self.files.items()],
            (self.extra_cflags, self.extra_cuda_cflags, self.extra_ldflags),
            *(hashlib.sha256(path.read_bytes()).digest() for path in map(Path, linked) if path.is_file()),
            (str(torch.__version__), torch.version.git_version, sysconfig.get_config_var("SOABI")),
            [os.environ.get(variable) for variable in _VARIABLES],
            self.cuda and (toolchain.architectures(), toolchain.cuda_home()),
        )
        stem = re.sub(r"\W|^(?=\d)", "_", self.label, flags=re.ASCII)
        return f"{stem}_{hashlib.sha256(repr(setting).encode()).hexdigest()[:12]}"

    @property
    def library(self) -> Path:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torch_extensions")
        return Path(os.environ.get("TORCH_EXTENSIONS_DIR") or usual, "difftest", f"{self.name}.so").absolute()

    def preamble(self) -> list[str]:
        """The statements that `call` needs. Reproducers and `build` both run these."""
        lines = ["import os", "import sys", "import sysconfig"]
        lines.append('os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # for ninja')
        if self.cuda and (home := toolchain.cuda_home()):
            lines.append(f'os.environ.setdefault("CUDA_HOME", {str(home)!r})')
        return [*lines, "from torch.utils import cpp_extension"]

    def call(self, **more: Any) -> str:
        options: dict[str, Any] = {name: list(getattr(self, name)) for name in _OPTIONS}
        if not self.cuda:
            del options["extra_cuda_cflags"]
        if not self.cuda and any(map(is_cuda, self.sources)):
            options["extra_cflags"] += ["-x", "c++"]
        options = {key: value for key, value in options.items() if value} | {"with_cuda": self.cuda} | more
        arguments = [repr(self.name), repr(list(self.sources)), *(f"{k}={v!r}" for k, v in options.items())]
        return "cpp_extension.load(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def is_cuda(source: str) -> bool:
    return source.endswith(".cu")


def build(recipe: Recipe) -> Path:
    """The library, from the cache if it is there. Raises `UsageError` with the compiler's message."""
    library = recipe.library
    if library.exists():
        return library
    toolchain.require(recipe.cuda)
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        lock = library.with_suffix(".lock").open("w")
    except OSError as error:
        raise UsageError(
            f"cannot write to {library.parent}: {error.strerror}. Set TORCH_EXTENSIONS_DIR to another folder."
        ) from None
    with lock:
        # The kernel drops this lock when its holder dies, so there are no stale ones.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            for abandoned in library.parent.glob(f"{recipe.name}-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            # A new folder each time: a killed builder's compilers may still be writing to the last one.
            with tempfile.TemporaryDirectory(prefix=f"{recipe.name}-", dir=library.parent) as folder:
                _compile(recipe, folder)
                Path(folder, library.name).replace(library)
    return library


def _compile(recipe: Recipe, folder: str) -> None:
    """Compiles in another process, since torch reads CUDA_HOME only on import, and a library may abort as it loads."""
    lines = [
        *recipe.preamble(),
        "sys.excepthook = lambda kind, error, _: print(kind is OSError and error.__cause__ or error)",
        recipe.call(is_python_module=False, build_directory=folder),
    ]
    done = subprocess.run(
        [sys.executable, "-P", "-c", "\n".join(lines)],
        env=os.environ | {"PATH": toolchain.search_path()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = re.sub(r"^Error building extension '\w+': ", "", done.stdout, flags=re.MULTILINE).splitlines()
        said = [line for line in said if line.strip() and not _NOISE.match(line)]
        # Warnings may come first, and must not push the first error out of sight.
        first = next((number for number, line in enumerate(said) if "error" in line), 0)
        said = said[max(first - _MOST_LINES // 4, 0) :]
        if len(said) > _MOST_LINES:
            said[_MOST_LINES:] = [f"... and {len(said) - _MOST_LINES} more lines"]
        message = "\n".join(said) or f"the build ended with status {done.returncode}"
        raise UsageError(f"{recipe.label} did not build:\n{message}")
    for path, content in recipe.files.items():
        if not path.is_file() or path.read_bytes() != content:
            raise UsageError(f"{path} changed after {recipe.label} read it. Run again to build the new one.")
