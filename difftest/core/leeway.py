"""What a user has said may differ from PyTorch, or must not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from difftest.core import dtypes, loading
from difftest.core.errors import UsageError, unknown

# The relative error of one rounding.
PRECISIONS = {"float32": 2.0**-24, "tf32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
VALUES = ("finite", "no-subnormals")
STRICT = ("strides", "zeros", "reruns")
GRADIENTS = "gradients"
_EVERYWHERE = "all"


@dataclass(frozen=True, slots=True)
class Terms:
    """The leeway that holds for one output."""

    unit: float = 0.0
    slack: float = 1.0
    finite: bool = False
    no_subnormals: bool = False


@dataclass(frozen=True)
class Leeway:
    """`precision`, `slack` and `values` are keyed by "all", by a dtype's name, or by "gradients"."""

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
    ) -> "Leeway":
        """From what a user wrote: one value, or a dict by dtype or "gradients"."""
        if any(tolerance is not None and not tolerance >= 0 for tolerance in (rtol, atol)):
            raise UsageError("rtol and atol must be zero or more")
        oracle = loading.Location.parse(oracle).load() if isinstance(oracle, str) else oracle
        if oracle is not None and not callable(oracle):
            raise UsageError("oracle must be a function of (actual, expected)")
        return cls(
            _scoped(precision, lambda text: _names("precision", str(text).removeprefix("torch."), PRECISIONS)[0]),
            _scoped(slack, _factor),
            _scoped(values, lambda texts: _names("kind of values", texts, VALUES)),
            STRICT if strict is True else _names("kind of strictness", strict or (), STRICT),
            rtol,
            atol,
            oracle,
            tuple(clobbers),
        )

    def terms(self, dtype: torch.dtype, gradient: bool = False) -> Terms:
        if not (self.precision or self.slack or self.values):
            return _USUAL
        keys = [GRADIENTS] * gradient + [dtypes.name(dtype), _EVERYWHERE]

        def find(table: Mapping[str, Any], default: Any) -> Any:
            return next((table[key] for key in keys if key in table), default)

        values = find(self.values, ())
        unit = PRECISIONS.get(find(self.precision, ""), 0.0)
        return Terms(unit, find(self.slack, 1.0), "finite" in values, "no-subnormals" in values)

    def without_subnormals(self) -> "Leeway":
        scopes = {_EVERYWHERE: (), **self.values}
        return replace(
            self, values={key: (*dict.fromkeys((*kinds, "no-subnormals")),) for key, kinds in scopes.items()}
        )

    def to_json(self) -> dict[str, Any]:
        """Only what was set. `Leeway.of(**data)` reads it back."""
        data = {key: value for key, value in vars(self).items() if value not in (None, (), {})}
        if self.oracle:
            code = getattr(self.oracle, "__code__", None)
            data["oracle"] = f"{code.co_filename}:{code.co_qualname}" if code else type(self.oracle).__name__
        return data

    def __str__(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, Mapping):
                return ", ".join(show(v) + ("" if k == _EVERYWHERE else f" for {k}") for k, v in value.items())
            return " and ".join(map(str, value)) if isinstance(value, tuple) else str(value)

        return "; ".join(f"{key} {show(value)}" for key, value in self.to_json().items())


_USUAL = Terms()


def _scoped(given: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
    if given is None:
        return {}
    pairs = given.items() if isinstance(given, Mapping) else [(_EVERYWHERE, given)]
    return {k if k in (_EVERYWHERE, GRADIENTS) else dtypes.name(dtypes.parse(k)): read(v) for k, v in pairs}


def _names(what: str, given: str | Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    names = tuple(given.split(",") if isinstance(given, str) else given)
    for name in names:
        if name not in known:
            raise unknown(what, name, known, f"Choose from {', '.join(known)}.")
    return names


def _factor(given: Any) -> float:
    try:
        if 0 < float(given) < float("inf"):
            return float(given)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"slack must be a positive number, not {given!r}")
