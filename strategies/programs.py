"""Programs: several calls, each drawn by its operator's own rule on what the earlier ones gave."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import PROGRAMS, Case
from difftest.core.record import Record
from difftest.corpus import Corpus
from difftest.semantics import families, operators
from difftest.strategies import rules, transcripts
from difftest.strategies.choices import Choice, Choices, Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.growth import CONDITIONS, Growth
from difftest.strategies.patterns import Patterns, kind_of
from difftest.strategies.sizes import Sizes
from difftest.strategies.wiring import Link, Node, Wiring, choice_name

__all__ = ["PROGRAMS", "Programs"]

_FROM_SUBGRAPH = 20  # percent of draws
_FROM_IDIOM = 65  # percent of the places where one could start
_TRIES_PER_CALL = 6
# Models compute in these, and a rare dtype that one call of many refuses spoils the whole program.
_FIRST_DTYPES = (*[torch.float32] * 6, *[torch.float16, torch.bfloat16] * 2, torch.int64, torch.int32, None, None)


class Programs(Generator):
    def __init__(
        self, scope: Scope, corpus: Corpus, max_calls: int, ops: Sequence[str] | None = None, min_calls: int = 2
    ) -> None:
        """`ops` are the operators that programs may call; by default all that have a rule."""
        super().__init__(PROGRAMS, scope)
        self._corpus, self._max_calls, self._ops = corpus, max_calls, ops
        self._min_calls = max(min_calls, 2)

    @cached_property
    def patterns(self) -> Patterns:
        ops = rules.table() if self._ops is None else self._ops
        return Patterns(ops, lambda op: len(self._corpus.models_of(op)))

    def dtypes(self) -> Sequence[torch.dtype]:
        return self.scope.dtypes

    def call(self, choices: Choices, record: Record | None) -> Case:
        growth = Growth(self.scope)
        if "wiring" in choices.given:
            for node in choices.given["wiring"]:
                growth.add(node, Choices(given=_own(choices.given, node.number)))
        else:
            self._grow(growth, choices)
        if not growth.wiring:
            raise Rejected("a program needs a call")
        # The domain holds what each node gave, for the stand-in that may take its place.
        results = {link.node: one.spec for link, one in growth.held.items() if not link.operand}
        choices.made["wiring"] = Choice("wiring", growth.wiring, [results.get(node.number) for node in growth.wiring])
        choices.made |= growth.made
        choices.parts = tuple(growth.parts)
        return growth.case()

    def nearest(self, case: Case) -> Drawn:
        """Any static case, with the answers of the nearest program that the rules make, to reduce it from."""
        with contextlib.suppress(Rejected):
            wiring, made = transcripts.of(case, self.scope)
            answers = {name: choice.value for name, choice in made.items()}
            if near := self.replay(({**answers, "wiring": wiring, "requires_grad": case.requires_grad},)):
                return replace(near, case=case)
        return Drawn(PROGRAMS, case)

    def _grow(self, growth: Growth, choices: Choices) -> None:
        # Most bugs need two or three calls, and each call more is one more that a backend may refuse.
        lengths = range(self._min_calls, self._max_calls + 1)
        length = min(choices.one_of(lengths), choices.one_of(lengths[len(lengths) // 4 :]))
        if choices.chance(_FROM_SUBGRAPH) and self._subgraphs:
            self._start_from(choices.one_of(self._subgraphs), growth, choices)
        kind = kind_of(growth.wiring[-1].op) or "" if growth.wiring else ""
        for _ in range(_TRIES_PER_CALL * length):
            if (left := length - len(growth.wiring)) <= 0:
                break
            room = self._max_calls - len(growth.wiring)
            fitting = [idiom for idiom in self.patterns.idioms if len(idiom) <= min(left + 1, room)]
            if not (fitting and choices.chance(_FROM_IDIOM)):
                kind = self._add(self.patterns.after(kind, choices), left == 1, growth, choices) or kind
                continue
            idiom = choices.one_of(fitting)
            for place, name in enumerate(idiom, 1):
                last = place == len(idiom) >= left
                tries = (self._add(name, last, growth, choices, place > 1) for _ in range(_TRIES_PER_CALL))
                if not (added := next(filter(None, tries), "")):
                    break
                kind = added
        if len(growth.wiring) < self._min_calls:
            raise Rejected("too few calls fit together")

    def _add(self, name: str, last: bool, growth: Growth, choices: Choices, chained: bool = False) -> str:
        """Tries one call of a kind or group, and gives its kind if it fits. `chained` has it read the last result."""
        kind, op, hints = self.patterns.call(name, choices)
        links = _links(growth, op, kind, hints, choices, chained)
        if growth.wiring and not links:  # a constant, which is of use only if the next call can join it in
            if last:
                return ""
            hints = {"size": tuple([*growth.held.values()][-1].tensor.shape)}
        dtype = None if links else choices.one_of(_FIRST_DTYPES)
        # One element leaves the later calls little to get wrong, and one row leaves no loops to reorder.
        least = 0 if last or choices.chance(15) else 1 + (not growth.wiring and choices.chance(75))
        try:
            own = Choices(choices.source, {"main dtype": dtype} if dtype else {})
            growth.add(Node(len(growth.wiring), op, links, choices.chance(12)), own, hints, least)
        except Rejected:
            return ""
        return kind

    @cached_property
    def _subgraphs(self) -> list[Case]:
        return [one.case for one in self._corpus.subgraphs() if self.patterns.ops.issuperset(one.case.ops[:2])]

    def _start_from(self, subgraph: Case, growth: Growth, choices: Choices) -> None:
        """As much of a model's subgraph as stays valid once its sizes are redrawn."""
        with contextlib.suppress(Rejected):
            wiring, made = transcripts.of(subgraph, self.scope)
            answers = _rescaled(wiring, made, choices, choices.one_of(_FIRST_DTYPES[:10]))
            for node in wiring[: self._max_calls]:
                if node.op not in self.patterns.ops:
                    return
                growth.add(node, Choices(given=_own(answers, node.number)), least=0)


def _own(answers: Mapping[str, Any], number: int) -> dict[str, Any]:
    prefix = choice_name(number, "")
    return {name.removeprefix(prefix): value for name, value in answers.items() if name.startswith(prefix)}


def _rescaled(wiring: Wiring, made: Mapping[str, Choice], choices: Choices, dtype: Any) -> dict[str, Any]:
    """Each distinct size is a symbol, as in a record."""
    sizes, symbols = Sizes(choices), {0: 0, 1: 1}

    def redrawn(size: int) -> int:
        if size not in symbols:
            symbols[size] = sizes.draw(2, max(size, 2), size)
            sizes.scale_room(symbols[size] ** 0.3)  # no one tensor holds them all
        return symbols[size]

    answers = {name: choice.value for name, choice in made.items()}
    for name, choice in made.items():
        if choice.kind == "size":
            answers[name] = redrawn(choice.value)
        elif choice.kind == "shape":
            answers[name] = tuple(map(redrawn, choice.value[::-1]))[::-1]
        elif name.endswith("main dtype") and choice.value in dtypes.FLOATS:
            answers[name] = dtype
    return answers


def _links(
    growth: Growth, op: str, kind: str, hints: Mapping[str, Any], choices: Choices, chained: bool
) -> tuple[tuple[str, Link], ...]:
    """Mostly the newest result, and often a second tensor that is there already."""
    names = _operands(op)
    if not growth.held or not names:
        return ()
    # A write matters where something else has read, or will read, the same memory.
    earlier = choices.chance(45 if kind == "write" else 0 if chained else 15)
    floats = [link for link, one in growth.held.items() if not link.operand or dtypes.inexact(one.tensor.dtype)]
    newest = [link for link in growth.held if link.node == growth.wiring[-1].number and not link.operand]
    first = choices.one_of(floats if earlier else [*newest[:1] * 2 * len(newest), *newest])
    tensor = growth.held[first].tensor
    conditions = [name for name in names if name in CONDITIONS]
    names = [name for name in names if name not in conditions and name not in hints]
    if conditions and (tensor.dtype is torch.bool or not names):
        links = {conditions[0]: first}
    else:
        links = {names.pop(int(len(names) > 1 and kind != "write" and choices.chance(15))): first}
    elementwise = families.is_pointwise(op) or kind == "write"
    if names and (elementwise or kind in ("product", "move")) and choices.chance(45):
        fitting = [
            link
            for link, one in growth.held.items()
            if dtypes.inexact(one.tensor.dtype) == dtypes.inexact(tensor.dtype) or tensor.dtype is torch.bool
            if (_broadcasts(one.tensor, tensor) if elementwise else one.tensor.dim() == tensor.dim())
            if link in floats and (link != first or choices.chance(25))
        ]
        links |= {names[0]: choices.one_of(fitting)} if fitting else {}
    order = _operands(op)
    return tuple(sorted(links.items(), key=lambda pair: order.index(pair[0])))


def _operands(op: str) -> list[str]:
    """The tensor arguments that take any values."""
    found = []
    for item in operators.parameters(op):
        if item.type == "List[Tensor]":
            found += [f"{item.name}0", f"{item.name}1"]
        elif item.type == "Tensor" and not item.name.startswith(("ind", "running")):
            found.append(item.name)
    return found


def _broadcasts(a: torch.Tensor, b: torch.Tensor) -> bool:
    return all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))
