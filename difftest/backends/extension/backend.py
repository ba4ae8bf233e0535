"""A user's C++ or CUDA sources, built with `torch.utils.cpp_extension`."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Script
from difftest.backends.builds import Job
from difftest.backends.extension import building, toolchain
from difftest.backends.extension.building import Recipe
from difftest.backends.extension.library import Library
from difftest.backends.kernels import Kernels, Refusals
from difftest.core.case import Case, Function
from difftest.core.errors import UsageError, unknown
from difftest.core.runtime.internals import OpOverload, OpOverloadPacket
from difftest.core.text import literals
from difftest.core.user_code import loading
from difftest.semantics.own_operators import OWN_OPERATORS

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Extension(Kernels):
    """Builds `sources` when they are first needed, and keeps the build until they change.

    `kernels` maps each reference, an operator or a plain function, to the name of a pybind function or of a
    registered operator (`"namespace::op"`). `extension.name` and `extension["name"]` are those functions, for
    `difftest.check`. Relative paths start at the calling file's folder, or else at the working directory.

    `host=True` says that the `.cu` files also compile as plain C++, which is how they are then tested on a CPU.
    The `extra_` arguments are those of `torch.utils.cpp_extension.load`.
    """

    def __init__(
        self,
        sources: Paths,
        kernels: Mapping[Any, str] | None = None,
        *,
        name: str | None = None,
        host: bool = False,
        refuses: Refusals = (),
        extra_cflags: Sequence[str] = (),
        extra_cuda_cflags: Sequence[str] = (),
        extra_ldflags: Sequence[str] = (),
        extra_include_paths: Paths = (),
    ) -> None:
        here = Path(sys._getframe(1).f_code.co_filename).parent  # the calling file's folder
        self._sources = _resolved(sources, here, "source")
        if not self._sources:
            raise UsageError("an Extension needs at least one source file")
        self._host = host
        self._options = {
            "extra_cflags": _flags(extra_cflags),
            "extra_cuda_cflags": _flags(extra_cuda_cflags),
            "extra_ldflags": _flags(extra_ldflags),
            "extra_include_paths": _resolved(extra_include_paths, here, "include path"),
        }
        self._label = name or Path(self._sources[0]).stem
        self._libraries: dict[str, Library | UsageError] = {}  # by type of device
        self._device = torch.device("cpu")  # the one last used, for which reproducers are written
        own = {function: name for name, function in OWN_OPERATORS.items()}
        named = {own.get(reference, reference): self[symbol] for reference, symbol in (kernels or {}).items()}
        self._symbols = [kernel.symbol for kernel in named.values()]
        self._functions = {reference: named.pop(reference) for reference in [*filter(_is_function, named)]}
        super().__init__(named, name=self._label, refuses=refuses)

    def __getitem__(self, name: str) -> "Kernel":
        if not isinstance(name, str):
            raise UsageError(f"{self._label}: name each kernel as 'function' or 'namespace::op', not {name!r}")
        return Kernel(self, name)

    def __getattr__(self, name: str) -> "Kernel":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def available(self, device: torch.device) -> None:
        recipe = self._recipe(device)
        if not recipe.library.exists():
            toolchain.require(recipe.cuda)

    def prepare(self, device: torch.device | str) -> None:
        library = self._current(torch.device(device))
        for symbol in self._symbols:
            library.find(symbol)

    def compile(self, device: torch.device | str) -> Path:
        """Build for this device without loading or running anything. For CUDA that needs nvcc, but no GPU."""
        return building.build(self._recipe(torch.device(device)))

    def operators(self) -> Collection[str]:
        """A plain function has no rule to draw its inputs, so campaigns leave it to `difftest.check`."""
        return [target for target in self.kernels if isinstance(target, str)]

    def kernel_for(self, op: str) -> Callable[..., Any] | None:
        plain = (kernel for f, kernel in self._functions.items() if getattr(f, "__name__", "") == op)
        return super().kernel_for(op) or next(plain, None)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        self._add_functions(job.case)
        return super().build_one(job, device)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        self._add_functions(case)
        self._device = device
        return super().script(case, device, single)

    def notes(self) -> Sequence[str]:
        if self._device.type == "cuda" or not any(map(building.is_cuda, self._sources)):
            return []
        return ["ran on the host: its CUDA sources were compiled as C++, and nothing ran on a GPU"]

    def settings(self) -> dict[str, Any]:
        given = {"sources": list(self._sources), "name": self._label, "host": self._host}
        given |= {key: list(value) for key, value in self._options.items()}
        return {key: value for key, value in given.items() if value}

    def _add_functions(self, case: Case) -> None:
        """Adds the case's plain functions to `kernels`. Each check wraps them anew, so they match by callable."""
        for call in case.calls:
            if isinstance(call.target, Function) and call.target.callable in self._functions:
                self.kernels[call.target] = self._functions[call.target.callable]

    def _recipe(self, device: torch.device) -> Recipe:
        has_cuda, on_cuda = any(map(building.is_cuda, self._sources)), device.type == "cuda"
        if has_cuda and not on_cuda and not self._host:
            raise UsageError(
                f"{self._label} has CUDA sources, and the device is {device}. Choose the device cuda, or pass "
                "host=True to Extension if they also compile as plain C++."
            )
        return Recipe(self._label, self._sources, has_cuda and on_cuda, **self._options)

    def _current(self, device: torch.device) -> Library:
        """The library of the sources as they are now, which may have changed since the last check."""
        found = self._libraries.get(device.type)
        if found is not None and (isinstance(found, UsageError) or found.name != self._recipe(device).name):
            del self._libraries[device.type]
        return self._library(device)

    def _library(self, device: torch.device) -> Library:
        self._device = device
        if device.type not in self._libraries:
            try:
                self._libraries[device.type] = Library(self._recipe(device))
            except UsageError as error:  # kept, or every call would wait for the same failed build
                self._libraries[device.type] = error
        if isinstance(found := self._libraries[device.type], UsageError):
            raise found.with_traceback(None)
        return found


class Kernel(loading.Built):
    """One function of an extension. A call goes to the build for its tensors' device."""

    def __init__(self, extension: Extension, symbol: str) -> None:
        self.extension, self.symbol = extension, symbol
        self.__name__ = symbol.rpartition("::")[2].partition(".")[0]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves = literals.leaves([*args, *kwargs.values()])
        devices = [leaf.device for leaf in leaves if isinstance(leaf, torch.Tensor)]
        device = max(devices, key=lambda where: where.type != "cpu", default=self.extension._device)
        return self.extension._library(device).find(self.symbol)(*args, **kwargs)

    def __repr__(self) -> str:
        return f"{self.extension.name}[{self.symbol!r}]"

    def prepare(self, device: torch.device) -> None:
        self.extension._current(device).find(self.symbol)

    def notes(self) -> Sequence[str]:
        return self.extension.notes()

    def script(self) -> tuple[list[str], str]:
        return self.extension._library(self.extension._device).script(self.symbol)

    def to_json(self) -> dict[str, Any]:
        return {"extension": self.extension.settings(), "symbol": self.symbol}

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Kernel":
        return Extension(**data["extension"])[data["symbol"]]


def _is_function(reference: object) -> bool:
    return callable(reference) and not isinstance(reference, OpOverload | OpOverloadPacket)


def _flags(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _resolved(given: Paths, here: Path, what: str) -> tuple[str, ...]:
    found = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        if not (here / path).exists() and not path.exists():
            near = [str(path.with_name(other.name)) for other in (here / path).parent.glob("*")]
            raise unknown(what, str(path), near, "It does not exist.")
        found.append(str((here / path if (here / path).exists() else path).resolve()))
    return tuple(found)
