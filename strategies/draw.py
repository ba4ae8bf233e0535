"""`Draw`: the interface through which a rule chooses its sizes, options and tensors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Input, InputRef
from difftest.core.record import TensorSpec
from difftest.core.runtime import tensors
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.core.transform import BACKWARD
from difftest.semantics import operators, validity
from difftest.strategies import scalars
from difftest.strategies.choices import Choices, Kind, Rejected, rejecting
from difftest.strategies.tensor import layouts
from difftest.strategies.tensor.layouts import Layout
from difftest.strategies.tensor.limits import Limits
from difftest.strategies.tensor.sizes import Sizes

T = TypeVar("T")
# A rule's result, by the names in the schema. The arguments that it leaves out are drawn by type (see `arguments`).
Arguments = dict[str, Any]

UNBOUNDED = 2**31
_RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5)
_KEEP_RECORDED = 75  # percent of choices; the others stray from the record, to find bugs near it
_WEIGHTS = {torch.float32: 8, torch.float16: 5, torch.bfloat16: 5, torch.float64: 3, torch.int64: 3}


@dataclass(frozen=True, slots=True)
class Scope:
    """What a user narrowed the search to. A campaign or check makes one, and every generator keeps within it."""

    dtypes: tuple[torch.dtype, ...] = dtypes.ALL
    layouts: frozenset[str] = layouts.DEFAULT
    gradients: bool = True
    derivatives: tuple[str, ...] | None = None  # those that the user named, if they did
    # The modes in which other derivatives are taken, and the percentage of draws that have one.
    transforms: tuple[str, ...] = ()
    with_transforms: int = 0
    # Inputs that a function with no schema writes to, so that their elements must not overlap.
    written: frozenset[str] = frozenset()
    # The only inputs whose gradients are judged, if the user named some.
    variables: frozenset[str] = frozenset()
    limits: Limits = Limits()  # noqa: RUF009
    # On an accelerator, the main dtypes that eager takes there for an operator.
    learnt: Callable[[str], Sequence[torch.dtype]] | None = None

    @property
    def backward(self) -> bool:
        return self.gradients and (self.derivatives is None or BACKWARD in self.derivatives)

    def differentiates(self, name: str) -> bool:
        """The items of a list, such as `tensors0`, go by its name too."""
        return not self.variables or bool(self.variables & {name, name.rstrip("0123456789")})


def weighted(options: Sequence[torch.dtype]) -> list[torch.dtype]:
    return [dtype for dtype in options for _ in range(_WEIGHTS.get(dtype, 2 if dtype in dtypes.REALS else 1))]


class Draw:
    """One call being drawn. `rules.apply` makes it and passes it to the operator's rule.

    A choice named after an argument of the schema leans towards the record's value for it, if the draw
    started from a record. A record changes only the odds, so replaying the choices needs no record.

    In a program, `bound` holds the operands that earlier calls gave. They stand where a record's tensors would,
    and whatever a rule works out from them is not a choice.
    """

    def __init__(
        self,
        op: str,
        choices: Choices,
        scope: Scope,
        accepted: Sequence[torch.dtype],
        recorded: Mapping[str, Any] | None = None,
        bound: Mapping[str, Any] | None = None,
    ) -> None:
        self.op = op
        self.choices = choices
        self.scope = scope
        self.bound = bound or {}
        self.recorded = {**(recorded or {}), **self.bound}
        self._leanings = set(recorded or ())
        self.inputs: list[Input] = []
        self.accepted = [dtype for dtype in accepted if dtype in scope.dtypes]
        self.written: set[str] = set()
        self._sizes = Sizes(choices, "far" in scope.layouts, scope.limits.max_elements)
        specs = [leaf for leaf in literals.leaves([*self.recorded.values()]) if isinstance(leaf, TensorSpec)]
        seen = next((spec.dtype for spec in specs if dtypes.inexact(spec.dtype)), None)
        if not bound and (choices.faithful or choices.chance(40)):
            self.recorded["main dtype"] = seen or next((spec.dtype for spec in specs), None)
        #: The dtype of the main operands.
        self.dtype = self.pick("main dtype", weighted(self.accepted), kind="dtype")

    def has(self, name: str) -> bool:
        """Whether the operator has such an argument, for rules that serve several."""
        return any(item.name == name for item in operators.parameters(self.op))

    def type_of(self, name: str) -> str:
        """The schema's type for an argument, for rules that serve several overloads."""
        return next(item.type for item in operators.parameters(self.op) if item.name == name)

    def pick(self, name: str, options: Sequence[T], kind: Kind = "option") -> T:
        """One of `options`, simplest first. Asking twice for a name gives the same answer."""
        if not options:
            raise Rejected(f"nothing to choose for {name}")

        def fit(value: Any) -> T:
            return next((o for o in options if o == value and type(o) is type(value)), options[0])

        if self._follows(name) and self.recorded[name] in options:
            return self.choices.bind(name, fit(self.recorded[name]))

        def draw() -> T:
            if name in self.recorded and self.recorded[name] in options and self._keep():
                return fit(self.recorded[name])
            return self.choices.one_of(options)

        return self.choices.make(name, kind, options, draw, fit)

    def flag(self, name: str, percent: int = 50) -> bool:
        if self._follows(name):
            return self.choices.bind(name, bool(self.recorded[name]))

        def draw() -> bool:
            hint = self.recorded.get(name)
            return hint if isinstance(hint, bool) and self._keep() else self.choices.chance(percent)

        return self.choices.make(name, "option", (False, True), draw, bool)

    def present(self, name: str, percent: int = 60) -> bool:
        """Whether to set an optional argument."""
        if name in self.recorded:
            self.recorded[f"has {name}"] = self.recorded[name] is not None
        return self.flag(f"has {name}", percent)

    def integer(self, name: str, low: int, high: int, recorded: int | None = None) -> int:
        """An integer from `low` to `high` inclusive, often one of the ends. It shrinks towards `low`."""
        if high < low:
            raise Rejected(f"no {name} from {low} to {high}")
        hint = self.recorded.get(name) if recorded is None else recorded
        options = range(low, high + 1)

        def draw() -> int:
            if type(hint) is int and hint in options and self._keep():
                return hint
            return self.choices.one_of((low, high) if self.choices.chance(25) else options)

        return self.choices.make(name, "option", options, draw, lambda value: min(max(value, low), high))

    def number(self, name: str, pool: Sequence[T]) -> T:
        """Like `pick`, but a recorded number of a type in the pool is as good as the pool's own."""
        types = set(map(type, pool))

        def fit(value: Any) -> T:
            # Pools of whole numbers depend on the dtype's range, so another's member may not fit.
            return value if type(value) in types and (type(value) is float or value in pool) else pool[0]

        def draw() -> T:
            return fit(self.recorded[name]) if name in self.recorded and self._keep() else self.choices.one_of(pool)

        return self.choices.make(name, "number", pool, draw, fit)

    def scalar(self, name: str, finite: bool = False, promoting: bool = False) -> bool | int | float:
        """A Python number to go with the main dtype."""
        return self.number(name, scalars.pool(self.dtype, finite, promoting))

    def size(self, name: str, low: int = 0, high: int = UNBOUNDED, recorded: int | None = None) -> int:
        """A size, which dynamic steps redraw. Pass `recorded_size(...)` to keep the record's ties."""

        def fit(value: int) -> int:
            return min(max(value, low), high)

        if self.bound and recorded is not None:
            return self.choices.bind(name, self._sizes.take(fit(recorded)))
        return self.choices.make(name, "size", (low, high), lambda: self._sizes.draw(low, high, recorded), fit)

    def shape(self, name: str, min_rank: int = 0, max_rank: int = 5, low: int = 0) -> Shape:
        """Sizes of at least `low` for the tensor argument `name`."""

        def draw() -> Shape:
            spec = self.recorded_tensor(name)
            if spec is not None and min_rank <= len(spec.sizes) <= max_rank:
                hints: list[int | None] = [*spec.sizes]
            else:
                ranks = [rank for rank in _RANKS if min_rank <= rank <= max_rank]
                hints = [None] * self.choices.one_of(ranks or [min_rank])
            # From the last dimension, which is where a long axis or a tail matters most.
            return tuple(reversed([self._sizes.draw(low, UNBOUNDED, hint) for hint in reversed(hints)]))

        def fit(value: Shape) -> Shape:
            sizes = (1,) * (min_rank - len(value)) + value[max(len(value) - max_rank, 0) :]
            return tuple(max(size, low) for size in sizes)

        if self.bound and (spec := self.recorded_tensor(name)) is not None:
            return self.choices.bind(f"{name} sizes", tuple(map(self._sizes.take, fit(spec.sizes))))
        return self.choices.make(f"{name} sizes", "shape", (low, UNBOUNDED), draw, fit)

    def scale_room(self, factor: float) -> None:
        """Give later sizes `factor` times the room, where the cost is not the product of the sizes."""
        self._sizes.scale_room(factor)

    def broadcast(self, name: str, shape: Sequence[int]) -> Shape:
        """Sizes for the tensor argument `name` that broadcast to `shape`."""
        spec, rank = self.recorded_tensor(name), len(shape)
        if spec is not None and len(spec.sizes) <= rank:
            self.recorded[f"{name} lacks dims"] = rank - len(spec.sizes)
            self.recorded.update({f"{name} is 1 at {-1 - i}": n == 1 for i, n in enumerate(spec.sizes[::-1])})
        lacking = self.pick(f"{name} lacks dims", [0] * (3 * rank + 1) + list(range(1, rank + 1)))
        return tuple(1 if self.flag(f"{name} is 1 at {d}", 12) else shape[d] for d in range(lacking - rank, 0))

    def dim(self, name: str, rank: int) -> int:
        """A dimension of a tensor of this rank, often written from the end."""
        rank, hint = max(rank, 1), self.recorded.get(name)
        if isinstance(hint, int):
            self.recorded[f"{name} from end"] = hint < 0
        dim = self.integer(name, 0, rank - 1, hint % rank if isinstance(hint, int) else None)
        return dim - rank if self.flag(f"{name} from end", 40) else dim

    def dims(self, name: str, rank: int, least: int = 1) -> Shape:
        """At least `least` distinct dimensions, in any order."""
        left, hint = list(range(max(rank, 1))), self.recorded.get(name)
        hints = [dim % len(left) for dim in hint] if isinstance(hint, tuple) else []
        if hints:
            self.recorded.update({f"{name} count": len(hints)} | {f"{name} {i}": d for i, d in enumerate(hints)})
        counts = [count for count in (1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 0) if least <= count <= len(left)]
        found = []
        for index in range(self.pick(f"{name} count", counts)):
            dim = self.pick(f"{name} {index}", tuple(left))
            left.remove(dim)
            found.append(dim - max(rank, 1) if self.flag(f"{name} {index} from end", 30) else dim)
        return tuple(found)

    def other_dtype(self, name: str, options: Sequence[torch.dtype], percent: int = 15) -> torch.dtype:
        """The main dtype, or now and then one of `options`, for operands that may be of mixed dtypes."""
        others = [dtype for dtype in options if dtype in self.scope.dtypes and dtype is not self.dtype]
        if others and self.flag(f"{name} is mixed", percent):
            return self.pick(f"{name} dtype", weighted(others), kind="dtype")
        return self.dtype

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: torch.dtype | None = None,
        allowed: Collection[str] = layouts.ANY,
    ) -> InputRef:
        """A new input in one of the `allowed` layouts. Name the items of a list `tensors0`, `tensors1`."""
        sizes, dtype = tuple(shape), dtype or self.dtype
        self.scope.limits.require(name, sizes)
        allowed = set(allowed) & (layouts.DISTINCT if name in self.written else layouts.ANY)
        if name in self.bound:
            return self._bound_tensor(Input(name, dtype, sizes, (), 0, len(self.inputs)), allowed)
        allowed &= self.scope.layouts
        if any(item.extent > UNBOUNDED for item in self.inputs) or dtype.itemsize > 4:
            allowed -= {"far"}
        layout = self.layout(name, len(sizes), allowed)
        return self._add(Input(name, dtype, sizes, layout.strides(sizes), layout.offset, len(self.inputs)))

    def any_tensor(self, name: str, dtype: torch.dtype | None = None) -> InputRef:
        """A new input of any shape."""
        return self.tensor(name, self.shape(name), dtype)

    def layout(self, name: str, rank: int, allowed: Collection[str]) -> Layout:
        def draw() -> Layout:
            spec = self.recorded_tensor(name)
            if spec is not None and len(spec.sizes) == rank and self._keep():
                return layouts.recorded(spec).within(allowed)
            return layouts.draw(self.choices, rank, allowed)

        return self.choices.make(f"{name} layout", "layout", (), draw, lambda value: value.within(allowed))

    def _bound_tensor(self, item: Input, allowed: set[str]) -> InputRef:
        spec = self.bound[item.name]
        if spec.sizes != item.sizes or not (item := replace(item, strides=spec.strides)).layouts <= allowed:
            raise Rejected(f"{self.op} cannot take that tensor as {item.name}")
        self.choices.bind(f"{item.name} layout", layouts.recorded(spec))
        return self._add(item)

    def _add(self, item: Input) -> InputRef:
        self.inputs.append(item)
        return InputRef(len(self.inputs) - 1)

    def twin(self, name: str, of: InputRef, shape: Sequence[int], dtype: torch.dtype | None = None) -> InputRef:
        """Like `tensor`, but now and then the input `of` again, or a view of the same storage."""
        first = self[of]
        fits = first.sizes == tuple(shape) and first.dtype is (dtype or self.dtype)
        if not fits or "shared" not in self.scope.layouts or not self.flag(f"{name} is shared", 10):
            return self.tensor(name, shape, dtype)
        # Reading what the same call writes at another index is undefined, so a call that writes gets the same view.
        if self.written or not self.flag(f"{name} is shifted", 30):
            return of
        return self._add(replace(first, name=name, offset=first.offset + 1))

    def __getitem__(self, ref: InputRef) -> Input:
        return self.inputs[ref.index]

    def recorded_tensor(self, name: str) -> TensorSpec | None:
        hint, base = self.recorded.get(name), name.rstrip("0123456789")
        if hint is None and base != name and isinstance(items := self.recorded.get(base), tuple) and items:
            hint = items[int(name[len(base) :]) % len(items)]
        return hint if isinstance(hint, TensorSpec) else None

    def recorded_size(self, name: str, dim: int) -> int | None:
        spec = self.recorded_tensor(name)
        return spec.sizes[dim] if spec is not None and -len(spec.sizes) <= dim < len(spec.sizes) else None

    def run(self, op: str, named: Mapping[str, Any]) -> list[torch.Tensor]:
        """Eager's results for `op` on these arguments, to learn their sizes and dtypes."""
        case = Case.single(operators.make_call(op, named), self.inputs).dense()
        with rejecting(op, Exception):
            return tensors.flatten(operators.execute(case, validity.ones(case), tensors.CPU))

    def _follows(self, name: str) -> bool:
        return bool(self.bound) and name in self.recorded and name not in self._leanings

    def _keep(self) -> bool:
        return self.choices.faithful or self.choices.chance(_KEEP_RECORDED)
