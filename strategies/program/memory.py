"""Programs about memory and indexing: views, writes through them, and reads afterwards.

They grow by *moves* of a few calls each. All are exact on small integers, so they are compared with no error budget.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from difftest.core.case import Formula
from difftest.semantics import exactness, operators
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.program.growth import Growth
from difftest.strategies.program.sketch import NumberIn, Sketch, Term, operator
from difftest.strategies.program.wiring import Link, Node
from difftest.strategies.tensor import layouts

_SIZES = (2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 16, 17, 33)
_MOST_ELEMENTS = 400
_DTYPES = (*[torch.float32] * 6, *[torch.int64] * 3, *[torch.int32] * 2, torch.float64, torch.float16, torch.int16)
_BITS = (torch.int32, torch.int32, torch.int64, torch.int16, torch.int8, torch.float32, torch.float64)
_LARGE = (2**15, 2**24 + 1, 2**30, 2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**53 + 1)
_TRIES_PER_CALL = 5
# Operators whose rules draw their arguments, by what they do here. Repeats make one likelier.
_DRAWN = {
    "view": """slice slice slice select select narrow transpose t permute view view diagonal unfold unsqueeze squeeze
        split chunk unbind alias detach expand""",
    "write": """add_ add_ mul_ sub_ copy_ copy_ fill_ fill_.Tensor zero_ clamp_ relu_ masked_fill_ triu_ cumsum_
        index_put_ index_add_ index_copy_ scatter_.src scatter_.value scatter_add_ addcmul_""",
    "read": """add add mul sub neg clone clone sum sum amax cumsum flip roll cat stack repeat _to_copy maximum
        index_select gather constant_pad_nd""",
    "changed copy": """slice_scatter slice_scatter select_scatter diagonal_scatter index_put index_add index_copy
        scatter.src scatter_add index_fill.int_Scalar masked_fill flip roll cumsum tril""",
    "metadata": "transpose_ transpose_ unsqueeze_ squeeze_.dim",
}
# Each move with its weight and the fewest calls that it takes.
_MOVES = {
    "view": (14, 1),
    "restride": (3, 1),
    "reinterpret": (4, 1),
    "write": (14, 1),
    "write_from_alias": (7, 1),
    "read": (12, 1),
    "shift": (7, 3),
    "store_back": (5, 2),
    "scatter_part": (4, 3),
    "index": (9, 2),
    "mask": (3, 2),
    "metadata": (2, 1),
    "foreach": (3, 1),
    "custom": (3, 1),
    "by_values": (2, 3),
    "item": (2, 3),
    "large_integers": (2, 3),
}
_WRITES = ("write", "write_from_alias", "shift", "store_back", "scatter_part", "index", "foreach", "custom")
# Percent of programs whose arguments overlap, and of changes of shape that may be an input's. Each costs a build.
_PASSED_IN, _RESHAPED_INPUT = 12, 30


class Memory:
    """Grows one program. `Programs` makes it, for a `Growth` that is exact."""

    def __init__(self, growth: Growth, choices: Choices, allowed: Collection[str], most_calls: int) -> None:
        self._growth = growth
        self._pick, self._chance, self._source = choices.one_of, choices.chance, choices.source
        self._sketch = Sketch(growth, allowed, most_calls)
        self._hidden: set[int] = set()  # nodes whose results only their own move reads: indices, masks and the like
        kinds = [dtype for dtype in _DTYPES if dtype in growth.scope.dtypes] or growth.scope.dtypes
        if not kinds:
            raise Rejected("no dtype is exact")
        shape = self._shape()
        plain = self._chance(70)
        layout = None if plain else layouts.draw(choices, len(shape), growth.scope.layouts & layouts.DISTINCT)
        self._first = self._sketch.input(shape, self._pick(kinds), layout)

    def grow(self, length: int) -> None:
        """Adds moves until the program has about `length` calls. One of them writes, and mostly the last reads."""
        growth = self._growth
        for _ in range(self._pick((1, 1, 2)) if growth.may_share and self._chance(_PASSED_IN) else 0):
            self._try(self._pass_in)
        wrote = False
        for _ in range(_TRIES_PER_CALL * length):
            if (left := length - len(growth.calls)) <= 0:
                break
            fitting = [name for name, (_, calls) in _MOVES.items() if calls <= min(left + 1, self._sketch.room)]
            if left <= 2 and not wrote and self._chance(80):
                fitting = [name for name in fitting if name in _WRITES]
            elif left == 1 and self._chance(70):
                fitting = ["read", "read", "view"]
            name = self._pick([name for name in fitting for _ in range(_MOVES[name][0])])
            wrote |= self._try(getattr(self, f"_{name}")) and name in _WRITES

    def _try(self, move: Callable[[], object]) -> bool:
        """A move that is rejected halfway leaves its first calls in the program."""
        self._sketch.lines = []
        with contextlib.suppress(Rejected):
            move()
            self._sketch.flush()
            return True
        return False

    # Choosing tensors.

    def _shape(self) -> tuple[int, ...]:
        rank = self._pick((1, 1, 2, 2, 2, 2, 3))
        sizes = [self._pick(_SIZES)] * rank if self._chance(25) else [self._pick(_SIZES) for _ in range(rank)]
        while math.prod(sizes) > _MOST_ELEMENTS:
            sizes[sizes.index(max(sizes))] = self._pick(_SIZES[:10])
        return tuple(sizes)

    def _pool(self, writable: bool = False) -> list[Term]:
        growth = self._growth
        found = [
            Term(self._sketch, link)
            for link, held in growth.held.items()
            if link.operand or link.node not in self._hidden
            if not link.operand.startswith(("ind", "mask")) and held.tensor.dtype is not torch.bool
            if held.tensor.numel() and (not writable or growth.is_writable(held))
        ]
        return [self._first, *found] if self._first.is_new else found

    def _tensor(self, writable: bool = False, rank: int = 0) -> Term:
        """A tensor to work on: often the newest, and otherwise likelier the more aliases it has."""
        pool = [term for term in self._pool(writable) if len(term.shape) >= rank]
        if not pool:
            raise Rejected("no tensor suits")
        if self._first.is_new or self._chance(30):
            return pool[-1]
        storages = [term.held.storage for term in pool]
        return self._pick([term for term, s in zip(pool, storages, strict=True) for _ in range(storages.count(s))])

    def _like(self, x: Term) -> Term:
        """Another tensor of the same shape and dtype: one of the program's if there is any, or else a new input."""
        alike = [] if x.is_new else [t for t in self._pool() if (t.shape, t.dtype) == (x.shape, x.dtype)]
        others = [term for term in alike if term.is_new or term.place != x.place]
        return self._pick(others) if others and self._chance(80) else self._sketch.input(x.shape, x.dtype)

    def _long_dim(self, x: Term) -> int:
        if not (dims := [dim for dim, size in enumerate(x.shape) if size > 1]):
            raise Rejected("no dimension is long")
        return self._pick(dims)

    def _either(self, forms: Sequence[Callable[[], Term]]) -> Term:
        return self._pick(forms)()

    def _hide(self, term: Term) -> Term:
        self._hidden.add(term.place.node)
        return term

    # Steps that moves share.

    def _drawn(self, kind: str, x: Term, by_caller: bool = False) -> Term:
        """A call on `x` whose other arguments its rule draws."""
        op = operator(self._pick(_DRAWN[kind].split()))
        self._sketch.flush()
        if not self._sketch.allows(op) or (self._sketch.room < 1 and not by_caller):
            raise Rejected(f"there is no place for {op}")
        name, number = "tensors0" if kind == "read" and _takes_list(op) else "self", len(self._growth.wiring)
        given = {"main dtype": x.dtype, f"{name} sizes": x.shape, f"{name} layout": x.layout, "result sizes": x.shape}
        given["tensors count"] = 2
        node = Node(number, op, () if x.is_new else ((name, x.place),), self._chance(8), by_caller=by_caller)
        self._growth.add(node, Choices(self._source, given if x.is_new else {"tensors count": 2}), least=1)
        if x.is_new and Link(number, name) in self._growth.held:
            x.link = Link(number, name)
        return Term(self._sketch, self._pick([k for k in self._growth.held if k.node == number and not k.operand]))

    def _changed(self, x: Term) -> Term:
        """A new tensor with the shape of `x`. A compiler drops some of these calls, or fuses them into their reader."""
        steps: Sequence[Callable[[], Term]] = (
            x.clone,
            x.clone,
            lambda: x + self._pick((1, 0, 10)),
            lambda: x * self._pick((2, 1, -1, 3)),
            x.neg,
            lambda: x.flip([self._long_dim(x)]),
            lambda: x.roll([self._pick((1, -1, 2))], [self._long_dim(x)]),
            lambda: x + self._like(x),
        )
        return self._either(steps)

    def _store(self, target: Term, source: Term) -> None:
        self._sketch.call(self._pick(("copy_", "copy_", "copy_", "add_", "sub_", "mul_")), target, source)

    def _two_parts(self, x: Term) -> tuple[str, tuple[Any, ...], tuple[Any, ...]]:
        """A view, and two sets of arguments for which it gives parts of `x` of one shape. They may overlap."""
        dim = self._long_dim(x)
        size = x.shape[dim]
        shift, half = self._pick((1, 1, 1, 2, max(size // 2, 1))), Formula("//", x.size(dim), 2)
        pairs: list[tuple[str, tuple[Any, ...], tuple[Any, ...]]] = [
            *[("slice", (dim, min(shift, size - 1), None), (dim, None, -min(shift, size - 1)))] * 4,
            ("slice", (dim, None, -1, 2), (dim, 1, None, 2)),
            ("slice", (dim, None, half), (dim, Formula("-", 0, half), None)),
            ("select", (dim, 0), (dim, self._pick((1, -1)))),
        ]
        if len(x.shape) > 1 and x.shape[0] == x.shape[1] > 1:
            pairs += [("select", (0, self._pick((0, 1))), (1, self._pick((0, -1)))), ("diagonal", (1,), (-1,))]
        name, first, second = self._pick(pairs)
        return (name, first, second) if self._chance(50) else (name, second, first)

    def _indices(self, x: Term, dim: int) -> Term:
        """Indices along a dimension that the program computes. They are in range whatever the values."""
        size, sketch = x.size(dim), self._sketch
        if sketch.room > 3 and self._chance(25):
            seeds = sketch.input((self._pick(_SIZES[:12]),), torch.int64)
            return self._hide(seeds.remainder(size))
        index = self._hide(sketch.call("arange", size))
        steps: Sequence[Callable[[], Term]] = (
            lambda: index.remainder(self._pick((2, 3, max(x.shape[dim] // 2, 1)))),
            lambda: index.floor_divide(2),
            lambda: index.flip([0]),
            lambda: index.roll([1], [0]),
            lambda: index.rsub(Formula("-", size, 1)),
            lambda: self._hide(index * self._pick((2, 3))).remainder(size),
            lambda: self._hide(index + self._pick((1, 2))).remainder(size),
            lambda: index.clamp(1, Formula("-", size, 1)),
            lambda: index.slice(0, self._pick((0, 1)), None, self._pick((1, 2))),
        )
        return self._hide(self._either(steps)) if sketch.room > 1 and self._chance(85) else index

    def _condition(self, x: Term) -> Term:
        return self._hide(self._sketch.call(self._pick(("gt", "lt", "ge")), x, self._pick((0, 2, 5, 20))))

    # The moves.

    def _pass_in(self) -> None:
        x = self._tensor()
        if self._chance(50):
            self._drawn("view", x, by_caller=True)
            return
        name, *parts = self._two_parts(x)
        for part in parts[: self._pick((1, 2))]:
            self._sketch.call(name, x, *part)
            self._sketch.lines[-1].by_caller = True

    def _view(self) -> None:
        self._drawn("view", self._tensor())

    def _restride(self) -> None:
        """`as_strided` within the elements of an input, or of a view of one that has no gaps."""
        x = self._tensor(rank=1)
        start = 0 if x.is_new else int(x.held.tensor.storage_offset())
        if (x.layout != layouts.Layout()) if x.is_new else not x.held.tensor.is_contiguous():
            raise Rejected("it may have gaps")
        skipped = self._pick((0, 0, 1, 2))
        left, sizes, strides = math.prod(x.shape) - 1 - skipped, [], []
        for _ in range(self._pick((1, 2, 2))):
            strides.append(self._pick((1, 1, 2, 3, x.shape[-1], x.shape[-1] + 1)))
            sizes.append(min(self._pick(_SIZES[:12]), max(left, 0) // strides[-1] + 1))
            left -= (sizes[-1] - 1) * strides[-1]
        x.as_strided(sizes, strides, start + skipped if skipped else None)

    def _reinterpret(self) -> None:
        x = self._tensor()
        self._sketch.call("view.dtype", x, self._pick([dtype for dtype in _BITS if dtype is not x.dtype]))

    def _write(self) -> None:
        x = self._tensor(writable=True)
        if self._chance(60):
            self._drawn("write", x)
        else:
            self._sketch.call(self._pick(("add_", "mul_", "sub_", "fill_")), x, self._pick((2, 3, 7, -1, 100)))

    def _write_from_alias(self) -> None:
        x = self._tensor(writable=True)
        if len(x.shape) > 1 and x.shape[-1] == x.shape[-2] and self._sketch.room > 2 and self._chance(40):
            self._store(x, self._changed(x.transpose(-2, -1)))
        elif self._sketch.room > 1 and self._chance(50):
            self._store(x, self._changed(self._pick((x, self._like(x)))))
        else:
            self._store(x, self._like(x))

    def _read(self) -> None:
        x = self._tensor()
        if self._chance(55):
            self._drawn("read", x)
        else:
            self._changed(x)

    def _shift(self) -> None:
        """`x[1:] = x[:-1].clone()` and its like."""
        x = self._tensor(writable=True, rank=1)
        name, here, there = self._two_parts(x)
        source = self._sketch.call(name, x, *there)
        if self._sketch.room > 2 and self._chance(85):
            source = self._changed(source)
        self._store(self._sketch.call(name, x, *here), source)

    def _store_back(self) -> None:
        x = self._tensor(writable=True, rank=1)
        self._store(x, self._drawn("changed copy", x))

    def _scatter_part(self) -> None:
        """A part of a tensor, changed or not, goes into a copy of it, which is often stored back."""
        x = self._tensor(writable=True, rank=1)
        name, here, there = self._two_parts(x)
        part = self._sketch.call(name, x, *self._pick((here, there, there)))
        part = self._changed(part) if self._sketch.room > 2 and self._chance(70) else part
        whole = self._sketch.call(f"{name}_scatter", x if self._chance(80) else self._like(x), part, *here)
        if self._chance(70):
            x.copy_(whole)

    def _index(self) -> None:
        x = self._tensor(writable=True, rank=1)
        dim = self._long_dim(x)
        index = self._indices(x, dim)
        indices, room = [*[None] * dim, index], self._sketch.room
        if self._chance(20):
            self._either((lambda: x.index(indices), lambda: x.index_select(dim, index)))
            return
        if room > 1 and self._chance(65):
            source = x.index(indices) if self._chance(70) else x.index_select(dim, index)
            source = self._changed(source) if room > 2 else source
        else:
            source = self._sketch.input([index.shape[0] if d == dim else n for d, n in enumerate(x.shape)], x.dtype)
        writes: Sequence[Callable[[], Term]] = (
            *[lambda: x.index_put_(indices, source)] * 3,
            lambda: x.index_put_(indices, source, True),
            lambda: x.index_put(indices, source, self._chance(50)),
            lambda: x.index_add_(dim, index, source),
            lambda: x.index_copy_(dim, index, source),
        )
        self._either(writes)

    def _mask(self) -> None:
        x = self._tensor(writable=True)
        mask = self._condition(self._pick((x, x, self._like(x))))
        writes: Sequence[Callable[[], Term]] = (
            lambda: x.masked_fill_(mask, self._pick((0, -1, 7))),
            lambda: x.index_put_([mask], self._sketch.input((), x.dtype), self._chance(30)),
            lambda: x.copy_(mask.where(self._like(x), x)),
        )
        self._either(writes)

    def _metadata(self) -> None:
        x = self._tensor(rank=self._pick((1, 2, 2)))
        inside = (x.is_new or self._growth.is_input(x.held)) and not self._chance(_RESHAPED_INPUT)
        self._drawn("metadata", self._changed(x) if inside else x)

    def _foreach(self) -> None:
        targets = [self._tensor(writable=True)]
        if self._chance(70):
            other = self._sketch.input(self._shape(), targets[0].dtype)
            targets.append(self._tensor(writable=True) if self._chance(60) else other)
        name = self._pick(("add_.List", "sub_.List", "mul_.List", "copy_.default", "add_.Scalar", "mul_.Scalar"))
        second = self._pick((2, 3, -1)) if name.endswith("Scalar") else [self._like(target) for target in targets]
        self._sketch.call(f"_foreach_{name}", targets, second)

    def _custom(self) -> None:
        x = self._tensor(writable=True)
        op = self._pick(("difftest_ops.add_into_.default", "difftest_ops.swap_.default"))
        if self._sketch.room > 2 and x.shape and self._chance(40):
            name, here, there = self._two_parts(x)
            self._sketch.call(op, self._sketch.call(name, x, *here), self._sketch.call(name, x, *there))
        else:
            self._sketch.call(op, x, self._like(x))

    def _by_values(self) -> None:
        """A result whose size depends on values. Only calls that take any size may read it."""
        x = self._tensor(rank=1)
        mask = self._condition(x)
        chosen = self._hide(
            self._either((lambda: x.masked_select(mask), lambda: x.index([mask]), lambda: mask.nonzero()))
        )
        readers: Sequence[Callable[[], Term]] = (
            lambda: chosen.sum([0]),
            lambda: chosen * 2,
            lambda: chosen.cumsum(0),
            lambda: chosen.flip([0]),
            lambda: self._sketch.call("cat", [chosen, chosen]),
        )
        self._hide(self._either(readers))

    def _item(self) -> None:
        """A Python number that is read out of a tensor, and used after that tensor may have changed."""
        x = self._tensor()
        if math.prod(x.shape) > 1:
            x = x.select(0, self._pick((0, -1))) if len(x.shape) == 1 else x.amax([])
        number = NumberIn(x._local_scalar_dense())
        if self._sketch.room > 1 and self._chance(40):
            self._write()
        name = self._pick(("add", "mul", "add_", "fill_", "full_like", "clamp", "gt"))
        self._sketch.call(name, self._tensor(writable=name.endswith("_")), number)

    def _large_integers(self) -> None:
        """Arithmetic on a range, which a compiler does in its own type for indices."""
        x = self._tensor(rank=1)
        large, dtype = self._pick(_LARGE), self._pick((None, None, torch.int32))
        start = self._pick((0, 0, large - 2, -large))
        counts = self._hide(self._sketch.call("arange.start", start, Formula("+", x.size(-1), start), dtype=dtype))
        grown = self._hide(self._pick((counts.mul, counts.add))(large if not start else self._pick((2, 3, -1))))
        steps: Sequence[Callable[[], Term]] = (
            lambda: grown.remainder(self._pick((7, 1000))),
            lambda: grown.floor_divide(self._pick((3, large))),
            lambda: grown.gt(large),
            lambda: grown.sum([0]),
            lambda: x + grown,
        )
        self._either(steps)


def _takes_list(op: str) -> bool:
    return operators.parameters(op)[0].type == "List[Tensor]"


def can_grow(allowed: Collection[str]) -> bool:
    """Whether these operators leave a view and a write to make programs of."""
    pools = ([operator(name) for name in _DRAWN[kind].split()] for kind in ("view", "write"))
    return all(any(op in allowed and exactness.allows(op) for op in pool) for pool in pools)
