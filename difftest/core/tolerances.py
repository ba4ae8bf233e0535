"""The tolerance options: how far a user allows a backend to differ from PyTorch."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.errors import UsageError, unknown
from difftest.core.text import spellings
from difftest.core.user_code import loading
from difftest.core.verdict import VALIDATION

# The relative error of one rounding.
PRECISIONS = {"float32": 2.0**-24, "tf32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
VALUES = ("finite", "no-subnormals")
STRICT = ("strides", "zeros", "reruns")  # what `strict=True` stands for; "validation" and "vmap" must be named
VMAP = "vmap"
GRADIENTS = "gradients"
_EVERYWHERE = "all"


@dataclass(frozen=True, slots=True)
class Terms:
    """The tolerances that hold for one output."""

    unit: float = 0.0
    slack: float = 1.0
    finite: bool = False
    no_subnormals: bool = False


@dataclass(frozen=True)
class Tolerances:
    """A user's options. `precision`, `slack` and `values` are keyed by "all", a dtype's name or "gradients"."""

    precision: Mapping[str, str] = field(default_factory=dict)
    slack: Mapping[str, float] = field(default_factory=dict)
    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    strict: tuple[str, ...] = ()
    rtol: float | None = None
    atol: float | None = None
    # Called with (actual, expected) for each output, in place of the budget. It raises or returns False to fail.
    oracle: Callable[[torch.Tensor, torch.Tensor], object] | None = None
    # Arguments, by name or position, that a kernel overwrites on purpose.
    clobbers: tuple[str | int, ...] = ()

    @classmethod
    def of(
        cls,
        precision: Any = None,
        slack: Any = None,
        values: Any = None,
        strict: Any = False,
        rtol: float | None = None,
        atol: float | None = None,
        oracle: Any = None,
        clobbers: Iterable[str | int] = (),
    ) -> "Tolerances":
        """Checks what a user wrote. `precision`, `slack` and `values` each take one value or a dict of them."""
        oracle = loading.Location.parse(oracle).load() if isinstance(oracle, str) else oracle
        if oracle is not None and not callable(oracle):
            raise UsageError("oracle must be a function of (actual, expected)")
        return cls(
            _scoped(precision, _precision),
            _scoped(slack, _factor),
            _scoped(values, lambda texts: _names("kind of values", texts, VALUES)),
            STRICT if strict is True else _names("kind of strictness", strict or (), (*STRICT, VALIDATION, VMAP)),
            _tolerance(rtol),
            _tolerance(atol),
            oracle,
            tuple(clobbers),
        )

    @property
    def flat(self) -> bool:
        """Whether `rtol` or `atol` stands in place of the budget."""
        return self.rtol is not None or self.atol is not None

    def terms(self, dtype: torch.dtype, gradient: bool = False) -> Terms:
        if not (self.precision or self.slack or self.values):
            return _USUAL
        keys = [GRADIENTS, dtypes.name(dtype), _EVERYWHERE] if gradient else [dtypes.name(dtype), _EVERYWHERE]

        def find(table: Mapping[str, Any], default: Any) -> Any:
            return next((table[key] for key in keys if key in table), default)

        values = find(self.values, ())
        unit = PRECISIONS.get(find(self.precision, ""), 0.0)
        return Terms(unit, find(self.slack, 1.0), "finite" in values, "no-subnormals" in values)

    def without_subnormals(self) -> "Tolerances":
        scopes = {_EVERYWHERE: (), **self.values}
        values = {key: tuple(dict.fromkeys((*kinds, "no-subnormals"))) for key, kinds in scopes.items()}
        return replace(self, values=values)

    def to_json(self) -> dict[str, Any]:
        """Only what was set. `Tolerances.of(**data)` reads it back."""
        data = {key: value for key, value in vars(self).items() if value not in (None, (), {})}
        if self.oracle:
            data["oracle"] = _named(self.oracle)
        return data

    def __str__(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, Mapping):
                return ", ".join(show(v) + ("" if k == _EVERYWHERE else f" for {k}") for k, v in value.items())
            return " and ".join(map(str, value)) if isinstance(value, tuple) else str(value)

        return "; ".join(f"{key} {show(value)}" for key, value in self.to_json().items())


_USUAL = Terms()


def _named(function: Any) -> str:
    """A function as `FILE.py:NAME`, or by its name alone if no file defines it."""
    try:
        location = loading.Location.of(function)
    except loading.NotImportable:
        return str(getattr(function, "__qualname__", type(function).__name__))
    return f"{location.file}:{location.name}"


def _scoped(given: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
    if given is None:
        return {}
    pairs = given.items() if isinstance(given, Mapping) else [(_EVERYWHERE, given)]
    return {scope: read(value) for key, value in pairs for scope in _scopes(key)}


def _scopes(key: Any) -> list[str]:
    names = [name.lower() for name in spellings.split(map(str, key if isinstance(key, tuple) else [key]))]
    return [name if name in (_EVERYWHERE, GRADIENTS) else dtypes.name(dtypes.parse(name)) for name in names]


def _precision(given: Any) -> str:
    return _names("precision", [spellings.dtype(str(given))], PRECISIONS)[0]


def _tolerance(given: Any) -> float | None:
    """Checks `rtol` or `atol`. An infinite tolerance would pass every result, and a NaN none."""
    if given is not None and (isinstance(given, bool) or not 0 <= _number(given) < math.inf):
        raise UsageError(f"rtol and atol must be zero or more, and finite, not {given!r}")
    return None if given is None else float(given)


def _names(what: str, given: str | Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    names = tuple(spellings.words(given))
    for name in names:
        if name not in known:
            raise unknown(what, name, known, f"Choose from {', '.join(known)}.")
    return names


def _factor(given: Any) -> float:
    if not 0 < _number(given) < math.inf:
        raise UsageError(f"slack must be a positive number, not {given!r}")
    return float(given)


def _number(given: Any) -> float:
    """Anything that is not a number becomes NaN, which fails every test of a range."""
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        return math.nan
