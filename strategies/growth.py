"""Grows a program call by call, on the real tensors that its earlier calls gave."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from difftest.core import dtypes, internals, tensors
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.record import TensorSpec
from difftest.semantics import freedoms, operators, validity
from difftest.strategies import rules, sizes, values
from difftest.strategies.choices import Choice, Choices, Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.wiring import Link, Node, Wiring, choice_name, input_name

# Operands whose dtype is their own, and not the call's main one.
CONDITIONS = ("condition", "mask")
_MOST_ELEMENTS = 4 * sizes.MOST_ELEMENTS
# On ordinary values. A NaN hides whatever is done to it afterwards.
_MOST_NONFINITE = 0.2


@dataclass(frozen=True, slots=True)
class Held:
    """A tensor that later calls may read."""

    ref: InputRef | ResultRef
    tensor: torch.Tensor

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.tensor.dtype, tuple(self.tensor.shape), self.tensor.stride())

    @property
    def storage(self) -> int:
        return internals.storage_id(self.tensor)


class Growth:
    def __init__(self, scope: Scope) -> None:
        # Sharing comes from the wiring, and nothing may read a storage of gigabytes whole.
        self._scope = replace(scope, layouts=scope.layouts - {"shared", "far"})
        self.wiring: Wiring = ()
        self.held: dict[Link, Held] = {}
        self.made: dict[str, Choice] = {}
        self.parts: list[Case] = []  # each call as a case of its own
        self._inputs: list[Input] = []
        self._calls: list[Call] = []
        self._writes: set[int] = set()  # the nodes that work in place
        # Storages that no call may write: their elements overlap, or PyTorch leaves open who shares them.
        self._read_only: set[int] = set()

    def add(
        self, node: Node, choices: Choices, hints: Mapping[str, Any] | None = None, least: int | None = None
    ) -> None:
        """Raises `Rejected`, and then nothing has changed.

        With `least`, each result must have that many dimensions longer than 1, and be mostly finite and not huge.
        """
        bound = {name: self.held[link] for name, link in node.links if link in self.held}
        # An operand may be another of the same call's, which has no tensor yet.
        twins = {name: link.operand for name, link in node.links if link.node == node.number}
        if len(bound) + len(twins) < len(node.links):
            raise Rejected("a link leads nowhere")
        part = self._part(node.op, bound, choices, hints or {})
        items = {item.name: item for item in part.inputs}
        for name, spec in [*((n, h.spec) for n, h in bound.items()), *((n, items.get(o)) for n, o in twins.items())]:
            if spec is None or name not in items or (items[name].sizes, items[name].dtype) != (spec.sizes, spec.dtype):
                raise Rejected(f"the rule for {node.op} cannot take that tensor as {name}")
        given = self._tensors(part, bound, node.number)
        given |= {name: given[other] for name, other in twins.items()}
        written = [item.name for item in operators.parameters(node.op) if item.written]
        self._check_writes(written, given, bound)
        try:
            result = operators.execute(part, list(given.values()), tensors.CPU)
        except Exception as error:
            raise Rejected(f"{node.op}: {error}") from error
        free = freedoms.unspecified_outputs(part)
        listed = {None: result} if isinstance(result, torch.Tensor) else dict(enumerate(tensors.flatten(result)))
        results = {i: one for i, one in listed.items() if isinstance(one, torch.Tensor) and i not in free}
        dull = least is not None and not written and not all(_worth_reading(one, least) for one in results.values())
        if dull or not results:
            raise Rejected(f"{node.op} gives nothing to go on with")
        self._keep(node, part, given, results)
        self.made |= {choice_name(node.number, name): choice for name, choice in choices.made.items()}
        self._writes.update([node.number] if written else [])

    def case(self) -> Case:
        read = {link for node in self.wiring for _, link in node.links}
        shown = {node.number for node in self.wiring if node.shown}
        results = {link: one for link, one in self.held.items() if not link.operand}
        outputs = []
        for link, one in results.items():
            if link.node in self._writes:
                # A write shows in what it wrote into: an input, which the oracles watch, or a result.
                owner = next(other for other in self.held.values() if other.storage == one.storage)
                outputs += [owner.ref] * isinstance(owner.ref, ResultRef)
            elif link not in read or link.node in shown:
                outputs.append(one.ref)
        outputs = [*dict.fromkeys(outputs)] or [[*results.values()][-1].ref]
        whole = (ResultRef(-1),) if len(self._calls) == 1 else tuple(outputs)
        return Case(tuple(self._calls), (Step(tuple(self._inputs)),), whole)

    def _part(self, op: str, bound: Mapping[str, Held], choices: Choices, hints: Mapping[str, Any]) -> Case:
        specs = {name: one.spec for name, one in bound.items()}
        main = [spec.dtype for name, spec in specs.items() if name not in CONDITIONS]
        accepted = rules.accepted_dtypes(op)
        if main and main[0] not in accepted:
            raise Rejected(f"{op} takes no {main[0]}")
        # A comparison's bools are read on, whichever dtypes the inputs were narrowed to.
        scope = replace(self._scope, dtypes=(*self._scope.dtypes, *main)) if main else self._scope
        bound_as = specs | ({"main dtype": main[0]} if main else {})
        try:
            return rules.apply(op, choices, scope, accepted, hints, bound=bound_as)
        except (LookupError, ValueError, ZeroDivisionError) as error:  # a rule trusts a record to suit its operator
            raise Rejected(f"{op}: {error}") from error

    def _tensors(self, part: Case, bound: Mapping[str, Held], seed: int) -> dict[str, torch.Tensor]:
        rng = np.random.default_rng(seed)
        drawn = tuple(
            tensors.snapshot(bound[item.name].tensor) if item.name in bound else values.elements(item, "ordinary", rng)
            for item in part.inputs
        )
        try:
            valid = validity.conform(part.dense(), drawn)
        except Exception as error:
            raise Rejected(f"no valid values: {error}") from error
        found = {}
        for item, before, value in zip(part.inputs, drawn, valid, strict=True):
            if item.name in bound and before is not value and not tensors.same_bits(before, value):
                raise Rejected(f"nothing keeps the values of {item.name} valid")
            found[item.name] = bound[item.name].tensor if item.name in bound else _placed(item, value)
        return found

    def _check_writes(self, written: list[str], given: Mapping[str, torch.Tensor], bound: Mapping[str, Held]) -> None:
        for name in (name for name in written if name in given):
            storage = internals.storage_id(given[name])
            # Reading what the same call writes at another index is undefined.
            others = (one for one in given.values() if one is not given[name])
            if any(internals.storage_id(one) == storage for one in others):
                raise Rejected("it would read what it writes")
            if name in bound and storage in self._read_only:
                raise Rejected("what a write there does is left open")

    def _keep(
        self, node: Node, part: Case, given: Mapping[str, torch.Tensor], results: Mapping[Any, torch.Tensor]
    ) -> None:
        links = dict(node.links)
        for item in part.inputs:
            if item.name not in links:
                index = len(self._inputs)
                self._inputs.append(replace(item, name=input_name(node.number, item.name), storage=index))
                links[item.name] = Link(node.number, item.name)
                self.held[links[item.name]] = Held(InputRef(index), given[item.name])
                if item.layouts & {"zero-stride", "overlapping"}:
                    self._read_only.add(internals.storage_id(given[item.name]))
        refs = [self.held[links[item.name]].ref for item in part.inputs]
        for position, tensor in results.items():
            self.held[Link(node.number, item=position)] = Held(ResultRef(len(self._calls), position), tensor)
        # The documentation of `expand` warns against writing to its result, even where nothing grew.
        if freedoms.view_or_copy(part) or operators.stem(node.op) in ("expand", "broadcast_to"):
            self._read_only.update(internals.storage_id(one) for one in (*given.values(), *results.values()))
        self._calls.append(part.calls[0].map(lambda leaf: refs[leaf.index] if isinstance(leaf, InputRef) else leaf))
        self.wiring += (node,)
        self.parts.append(part)


def _placed(item: Input, value: torch.Tensor) -> torch.Tensor:
    return tensors.place([item], (value,)).tensors[0]


def _worth_reading(result: torch.Tensor, least: int) -> bool:
    if result.numel() > _MOST_ELEMENTS or result.dtype in dtypes.FLOAT8:
        return False
    if least and (not result.numel() or sum(size > 1 for size in result.shape) < least):
        return False
    lost = result.numel() - int(result.isfinite().sum())
    return lost <= _MOST_NONFINITE * result.numel()
