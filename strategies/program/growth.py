"""Grows a program call by call, on the real tensors that its earlier calls gave."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from difftest.core import dtypes
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.record import TensorSpec
from difftest.core.runtime import internals, tensors
from difftest.core.text import literals
from difftest.semantics import declarations, exactness, operators, validity
from difftest.semantics.unspecified import freedoms, overlaps
from difftest.strategies import rules
from difftest.strategies.choices import Choice, Choices, Rejected, rejecting
from difftest.strategies.draw import Arguments, Draw, Scope
from difftest.strategies.program.numbers import Numbers
from difftest.strategies.program.wiring import Link, Node, Operand, Wiring, choice_name, input_name
from difftest.strategies.tensor import distinct, sizes, values

# Operands whose dtype is their own, and not the call's main one.
CONDITIONS = ("condition", "mask")
_MOST_ELEMENTS = 4 * sizes.MOST_ELEMENTS
# The share of a result that may be non-finite on ordinary values. A NaN hides whatever is done to it afterwards.
_MOST_NONFINITE = 0.2


@dataclass(frozen=True, slots=True)
class Held:
    """An input or result of a growing program, which later calls may read."""

    ref: InputRef | ResultRef
    tensor: torch.Tensor
    # A view through `expand`, whose documentation warns against writing to it, or through `as_strided` of a view,
    # for which `torch.compile` says that it takes no write.
    unwritable: bool = False

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.tensor.dtype, tuple(self.tensor.shape), self.tensor.stride())

    @property
    def storage(self) -> int:
        return internals.storage_id(self.tensor)


class Growth:
    """A program under construction. `Programs` adds calls to it, and each runs in eager as it is added.

    An `exact` program runs on small distinct integers, and takes only calls that need no error budget on them.
    """

    def __init__(self, scope: Scope, exact: bool = False) -> None:
        self.exact, self.may_share = exact, "shared" in scope.layouts
        # Sharing comes from the wiring, and nothing may read a storage of gigabytes whole.
        self.scope = replace(scope, layouts=scope.layouts - {"shared", "far"})
        if exact:
            self.scope = replace(self.scope, dtypes=tuple(dtype for dtype in scope.dtypes if dtype in exactness.DTYPES))
        self.wiring: Wiring = ()
        self.held: dict[Link, Held] = {}
        self.made: dict[str, Choice] = {}
        self.parts: list[Case] = []  # each call as a case of its own
        self.calls: list[Call] = []
        self._inputs: list[Input] = []
        self._numbers = Numbers()
        self._writes: set[int] = set()  # the nodes that work in place
        self._unread: dict[int, None] = {}  # storages that no call has read since they were last written
        # Storages that no call may write: their elements overlap, or PyTorch leaves open who shares them.
        self._read_only: set[int] = set()

    def add(
        self, node: Node, choices: Choices, hints: Mapping[str, Any] | None = None, least: int | None = None
    ) -> None:
        """Adds a call, or raises `Rejected` and changes nothing.

        With `least`, each result must have that many dimensions longer than 1, and be mostly finite and not huge.
        """
        bound = {name: self.held[link] for name, link in node.links if link in self.held}
        # An operand may be another of the same call's, which has no tensor yet.
        twins = {name: link.operand for name, link in node.links if link.node == node.number}
        if len(bound) + len(twins) < len(node.links):
            raise Rejected("a link leads nowhere")
        drawn = self._part(node, bound, choices, hints or {})
        items = {item.name: item for item in drawn.inputs}
        for name, spec in [*((n, h.spec) for n, h in bound.items()), *((n, items.get(o)) for n, o in twins.items())]:
            if spec is None or name not in items or (items[name].sizes, items[name].dtype) != (spec.sizes, spec.dtype):
                raise Rejected(f"the rule for {node.op} cannot take that tensor as {name}")
        part = drawn
        if node.arguments:
            shapes = {link: tuple(held.tensor.shape) for link, held in self.held.items()}
            shapes |= {Link(node.number, name): item.sizes for name, item in items.items()}
            part = self._numbers.worked_out(drawn, node, shapes, choices)
        given = self._tensors(part, bound, node.number)
        given |= {name: given[other] for name, other in twins.items()}
        args, kwargs = operators.arguments(part.calls[0], list(given.values()), (), tensors.CPU)
        named = operators.bind(node.op, args, kwargs)
        with rejecting(node.op, Exception):
            self._check(node, named, bound)
            result = operators.resolve(node.op)(*args, **kwargs)
        in_place = any(item.written for item in operators.parameters(node.op))
        free = freedoms.unspecified_outputs(part)
        listed = {None: result} if isinstance(result, torch.Tensor) else dict(enumerate(tensors.flatten(result)))
        results = {i: value for i, value in listed.items() if isinstance(value, torch.Tensor) and i not in free}
        if not (in_place or declarations.of(node.op).extracts):
            dull = least is not None and not all(_worth_reading(value, least) for value in results.values())
            if dull or not results:
                raise Rejected(f"{node.op} gives nothing to go on with")
        if node.by_caller:
            self._pass_in(node, part, given, results)
        else:
            self._keep(node, drawn, given, results, choices)
            self._note_memory(node, part, named, results)
            self.parts.append(part)
        if isinstance(result, int | float):
            self._numbers.items[Link(node.number)] = (ResultRef(len(self.calls) - 1), result)
        self.wiring += (node,)
        self.made |= {choice_name(node.number, name): choice for name, choice in choices.made.items()}

    def case(self) -> Case:
        if not self.calls:
            raise Rejected("a program needs a call")
        read = {link for node in self.wiring for link in node.sources()}
        shown = {node.number for node in self.wiring if node.shown}
        results = {link: held for link, held in self.held.items() if isinstance(held.ref, ResultRef)}
        outputs: list[InputRef | ResultRef] = []
        for link, held in results.items():
            # A write shows in what it wrote into: an input, which the oracles watch, or a result.
            unseen = held.storage in self._unread and self._owner(held.storage) is held
            if unseen or (link.node not in self._writes and (link not in read or link.node in shown)):
                outputs.append(held.ref)
        outputs += [ref for link, (ref, _) in self._numbers.items.items() if link not in read]
        outputs = [*dict.fromkeys(outputs)] or [[*(results or self.held).values()][-1].ref]
        whole = (ResultRef(-1),) if len(self.calls) == 1 else tuple(outputs)
        return Case(tuple(self.calls), (Step(tuple(self._inputs), tuple(self._numbers.scalars)),), whole)

    def is_writable(self, held: Held) -> bool:
        return not (held.unwritable or held.storage in self._read_only or overlaps.overlaps_itself(held.tensor))

    def is_input(self, held: Held) -> bool:
        """Whether a tensor is the very object that the caller passed, and the only one of its storage."""
        passed = [h.tensor for h in self.held.values() if isinstance(h.ref, InputRef) and h.storage == held.storage]
        return len(passed) == 1 and passed[0] is held.tensor

    def is_of_input(self, held: Held) -> bool:
        """Whether a tensor is an input or a view of one, so that its strides are not the compiler's to choose."""
        return isinstance(self._owner(held.storage).ref, InputRef)

    def _owner(self, storage: int) -> Held:
        return next(held for held in self.held.values() if held.storage == storage)

    def _part(self, node: Node, bound: Mapping[str, Held], choices: Choices, hints: Mapping[str, Any]) -> Case:
        specs = {name: held.spec for name, held in bound.items()}
        apart = [leaf.name for leaf in node.leaves() if isinstance(leaf, Operand) and leaf.dtype]
        main = [spec.dtype for name, spec in specs.items() if name not in (*CONDITIONS, *apart)]
        # Eager itself says whether it takes a call that is written out.
        accepted = dtypes.ALL if node.written_out else rules.accepted_in(self.scope, node.op)
        if main and main[0] not in accepted:
            raise Rejected(f"{node.op} takes no {main[0]}")
        # Later calls may read a comparison's bools, whichever dtypes the inputs were narrowed to.
        scope = replace(self.scope, dtypes=(*self.scope.dtypes, *main))
        bound_as = specs | ({"main dtype": main[0]} if main else {})
        rule = functools.partial(_as_written, node) if node.written_out else None
        with rejecting(node.op, *rules.UNSUITED):
            return rules.apply(node.op, choices, scope, accepted, hints, rule, bound_as)

    def _tensors(self, part: Case, bound: Mapping[str, Held], seed: int) -> dict[str, torch.Tensor]:
        rng = np.random.default_rng(seed)

        def fresh(item: Input) -> torch.Tensor:
            return distinct.elements(item, rng) if self.exact else values.elements(item, "ordinary", rng)

        if any(item.elements > _MOST_ELEMENTS * 16 for item in part.inputs):
            raise Rejected("an operand is too large")
        drawn = tuple(
            tensors.snapshot(bound[item.name].tensor) if item.name in bound else fresh(item) for item in part.inputs
        )
        with rejecting("no valid values", Exception):
            valid = validity.conform(part.dense(), drawn)
        # A computed index may repeat, which `overlaps` looks into, and eager refuses one that is out of range.
        indexes = bool(declarations.of(part.ops[0]).read_back_by)
        found = {}
        for item, before, value in zip(part.inputs, drawn, valid, strict=True):
            if item.name in bound and before is not value and not indexes and not tensors.same_bits(before, value):
                raise Rejected(f"nothing keeps the values of {item.name} valid")
            found[item.name] = bound[item.name].tensor if item.name in bound else _placed(item, value)
        return found

    def _check(self, node: Node, named: Mapping[str, Any], bound: Mapping[str, Held]) -> None:
        """Raises unless the call has one meaning."""
        if why := overlaps.collision(node.op, named):
            raise Rejected(why)
        for target in overlaps.written(node.op, named):
            if not all(self.is_writable(held) for held in bound.values() if held.tensor is target):
                raise Rejected("what a write there does is left open")
        in_place = operators.reshapes_in_place(node.op)
        # Whether `contiguous` and its like return the very same object is left open too.
        if in_place and any(held.storage in self._read_only for held in bound.values()):
            raise Rejected("which tensors change their shape is left open")
        if declarations.of(node.op).needs_layout and not all(map(self.is_of_input, bound.values())):
            raise Rejected("the compiler chooses the strides of an intermediate")
        if in_place and node.by_caller:
            raise Rejected("the caller only takes views")
        if self.exact:
            exactness.require(node.op, named)

    def _refs(self, node: Node, part: Case, given: Mapping[str, torch.Tensor]) -> list[InputRef | ResultRef]:
        """What stands for each operand in the program. Operands without a link become inputs."""
        links = dict(node.links)
        for item in part.inputs:
            if item.name not in links:
                links[item.name] = Link(node.number, item.name)
                named = replace(item, name=input_name(node.number, item.name), storage=len(self._inputs))
                self._add_input(links[item.name], named, given[item.name])
                if item.layouts & {"zero-stride", "overlapping"}:
                    self._read_only.add(internals.storage_id(given[item.name]))
        return [self.held[links[item.name]].ref for item in part.inputs]

    def _add_input(self, link: Link, item: Input, tensor: torch.Tensor) -> None:
        self.held[link] = Held(InputRef(len(self._inputs)), tensor)
        self._numbers.inputs[link] = len(self._inputs)
        self._inputs.append(item)

    def _keep(
        self,
        node: Node,
        drawn: Case,
        given: Mapping[str, torch.Tensor],
        results: Mapping[Any, torch.Tensor],
        choices: Choices,
    ) -> None:
        refs = self._refs(node, drawn, given)
        declared, linked = declarations.of(node.op), [self.held[link] for _, link in node.links]
        closed = {h.storage for h in linked if h.unwritable or (declared.needs_layout and not self.is_input(h))}
        for position, tensor in results.items():
            warned = declared.broadcasts or internals.storage_id(tensor) in closed
            self.held[Link(node.number, item=position)] = Held(ResultRef(len(self.calls), position), tensor, warned)
        call = self._numbers.in_program(drawn.calls[0], node, choices) if node.arguments else drawn.calls[0]
        self.calls.append(call.map(lambda leaf: refs[leaf.index] if isinstance(leaf, InputRef) else leaf))

    def _note_memory(
        self, node: Node, part: Case, named: Mapping[str, Any], results: Mapping[Any, torch.Tensor]
    ) -> None:
        operands, made = _storages(tensors.among([*named.values()])), _storages([*results.values()])
        if freedoms.view_or_copy(part):
            self._read_only.update(operands, made)
        if any(item.written for item in operators.parameters(node.op)):
            self._writes.add(node.number)
            self._unread |= dict.fromkeys(_storages(overlaps.written(node.op, named)) or made)
        elif not set(made) & set(operands):
            self._unread = {storage: None for storage in self._unread if storage not in operands}

    def _pass_in(
        self, node: Node, part: Case, given: Mapping[str, torch.Tensor], results: Mapping[Any, torch.Tensor]
    ) -> None:
        """Makes the result of a view of an input another input, in the same storage."""
        view, (base, *others) = results.get(None), given.values()
        linked = [self.held[link] for _, link in node.links]
        if view is None or others or not self.may_share or not all(isinstance(h.ref, InputRef) for h in linked):
            raise Rejected("the caller only takes a view of an input")
        shares = internals.storage_id(view) == internals.storage_id(base) and view.dtype is base.dtype
        if not shares or not view.numel() or overlaps.overlaps_itself(view) or overlaps.overlaps_itself(base):
            raise Rejected("an argument that overlaps another must have elements of its own")
        (ref,) = self._refs(node, part, given)
        assert isinstance(ref, InputRef)
        place = (tuple(view.shape), view.stride(), int(view.storage_offset()), self._inputs[ref.index].storage)
        self._add_input(Link(node.number), Input(input_name(node.number, "view"), view.dtype, *place), view)


def _as_written(node: Node, d: Draw) -> Arguments:
    """The rule for a call that is written out. Its numbers are filled in afterwards."""
    written = [item.name for item in operators.parameters(node.op) if item.written]
    named = dict(node.arguments)
    d.written.update(leaf.name for name in written for leaf in literals.leaves(named[name]))

    def tensor(leaf: Any) -> Any:
        if not isinstance(leaf, Operand):
            return leaf
        dtype = d.bound[leaf.name].dtype if leaf.name in d.bound else leaf.dtype
        return d.tensor(leaf.name, d.shape(leaf.name, max_rank=8), dtype)

    return {name: literals.map_leaves(tensor, value) for name, value in named.items()}


def _storages(held: Sequence[torch.Tensor]) -> list[int]:
    return [internals.storage_id(tensor) for tensor in held]


def _placed(item: Input, value: torch.Tensor) -> torch.Tensor:
    return tensors.place([item], (value,)).tensors[0]


def _worth_reading(result: torch.Tensor, least: int) -> bool:
    if result.numel() > _MOST_ELEMENTS or result.dtype in dtypes.FLOAT8:
        return False
    if least and (not result.numel() or sum(size > 1 for size in result.shape) < least):
        return False
    lost = result.numel() - int(result.isfinite().sum())
    return lost <= _MOST_NONFINITE * result.numel()
