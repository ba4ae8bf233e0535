"""A program's wiring: its operators and which feeds which. All else about a call is its rule's choices."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from difftest.core.case import Formula
from difftest.core.text import literals
from difftest.semantics.operators import STAND_IN, usual_arguments


class Link(NamedTuple):
    """An earlier tensor: an input that a node brought in as its `operand`, or else that node's result."""

    node: int
    operand: str = ""
    item: int | None = None


@dataclass(frozen=True, slots=True)
class Operand:
    """The place of a tensor among the arguments of a call that is written out. It has the call's dtype, or `dtype`."""

    name: str
    dtype: torch.dtype | None = None


@dataclass(frozen=True, slots=True)
class Size:
    """An argument that is a size of an earlier tensor, or `drawn` once that tensor is gone."""

    link: Link
    dim: int
    drawn: int
    symbolic: bool = False  # whether the function reads it off an input, rather than being given the number


@dataclass(frozen=True, slots=True)
class Item:
    """An argument that is the Python number that an earlier call gave, or `drawn` once that call is gone."""

    link: Link
    drawn: int | float


@dataclass(frozen=True, slots=True)
class Parameter:
    """An argument that the caller passes as a Python number. It is a choice of its call, and starts as `drawn`."""

    name: str
    drawn: int | float


@dataclass(frozen=True, slots=True)
class Node:
    """One call of a program's wiring. An operand without a link is a new input."""

    number: int  # stays as other nodes go, and starts the names of its choices
    op: str
    links: tuple[tuple[str, Link], ...] = ()
    shown: bool = False  # returned even though a later call reads it
    # Arguments that replace the rule's. Their leaves are literals, the four classes above and formulas of them.
    arguments: tuple[tuple[str, Any], ...] = ()
    written_out: bool = False  # `arguments` holds all of them, and only the sizes of new inputs are choices
    by_caller: bool = False  # a view that the caller takes and passes in, so that two inputs overlap

    def leaves(self) -> list[Any]:
        """The leaves of its arguments, those inside formulas included."""
        found: list[Any] = []
        self.map(found.append)
        return found

    def map(self, change: Callable[[Any], Any]) -> "Node":
        def inside(leaf: Any) -> Any:
            if isinstance(leaf, Formula):
                return Formula(leaf.sign, inside(leaf.left), inside(leaf.right))
            return change(leaf)

        return replace(self, arguments=tuple((name, literals.map_leaves(inside, v)) for name, v in self.arguments))

    def sources(self) -> list[Link]:
        """The tensors and numbers whose values it reads."""
        return [*(link for _, link in self.links), *(leaf.link for leaf in self.leaves() if isinstance(leaf, Item))]


Wiring = tuple[Node, ...]


def choice_name(number: int, name: str) -> str:
    return f"{number}.{name}"


def input_name(number: int, operand: str) -> str:
    name = "x" if operand in ("self", "input") else operand
    return f"{name}_{number}" if name[-1].isdigit() else f"{name}{number}"


def only(wiring: Wiring, kept: Collection[int]) -> Wiring:
    """Keeps only these nodes. A tensor from a dropped node becomes an input, which its readers still share."""
    moved: dict[Link, Link] = {}
    found = []
    for node in (node for node in wiring if node.number in kept):
        links = []
        for operand, link in node.links:
            if link.node in kept or link in moved:
                links.append((operand, moved.get(link, link)))
            else:
                moved[link] = Link(node.number, operand)
        found.append(_with_sizes_of(replace(node, links=tuple(links)), moved))
    return tuple(found)


def ancestry(wiring: Wiring, number: int) -> set[int]:
    """A node, and those whose results reach it."""
    found = {number}
    for node in reversed(wiring):
        if node.number in found:
            found.update(link.node for link in node.sources() if not link.operand)
    return found


def pieces(wiring: Wiring) -> Iterator[Wiring]:
    """The boldest cuts: each call alone, each pair of which one feeds the other, and each result's ancestry."""
    yield from (only(wiring, {node.number}) for node in wiring)
    yield from (only(wiring, {link.node, node.number}) for node in wiring for _, link in node.links)
    yield from (only(wiring, ancestry(wiring, node.number)) for node in wiring)


def shorter(wiring: Wiring) -> Iterator[Wiring]:
    """Wirings with one call fewer. Its result becomes an input, or its readers get its first operand instead."""
    numbers = {node.number for node in wiring}
    for node in wiring if len(wiring) > 1 else ():
        yield only(wiring, numbers - {node.number})
        if node.links and (bypassed := _relinked(wiring, Link(node.number), node.links[0][1])) != wiring:
            yield only(bypassed, numbers - {node.number})


def plainer(wiring: Wiring) -> Iterator[Wiring]:
    """Wirings with the same calls, and one output or one link fewer."""
    for index, node in enumerate(wiring):
        changes = [replace(node, shown=False)] if node.shown else []
        if node.by_caller:
            changes.append(replace(node, by_caller=False))
        changes += map(functools.partial(_with_arguments, node), _plainer_arguments(node))
        changes += [replace(node, links=tuple(link for link in node.links if link != gone)) for gone in node.links]
        yield from ((*wiring[:index], changed, *wiring[index + 1 :]) for changed in changes)


def standing_in(wiring: Wiring, index: int, op: str = STAND_IN) -> Wiring:
    """The wiring with one call replaced by a stand-in operator. One that writes keeps the call's target."""
    node = wiring[index]
    links = [link for operand, link in node.links if op == STAND_IN or operand == "self"]
    changed = Node(node.number, op, tuple(("self", link) for link in links[:1]), node.shown)
    return (*wiring[:index], changed, *wiring[index + 1 :])


def weight(wiring: Wiring) -> int:
    plain = sum(len(node.links) + node.shown + node.by_caller + len(node.leaves()) for node in wiring)
    return plain + sum(len(usual_arguments(node.op, dict(node.arguments))) for node in wiring)


def _plainer_arguments(node: Node) -> Iterator[dict[str, Any]]:
    """A node's arguments with one made usual, a formula replaced by a side, or one given back to the rule."""
    arguments = dict(node.arguments)
    yield from (arguments | {name: value} for name, value in usual_arguments(node.op, arguments).items())
    for name, value in node.arguments:
        if not node.written_out:
            yield {other: kept for other, kept in node.arguments if other != name}
        if isinstance(value, Formula):
            yield from (arguments | {name: side} for side in (value.left, value.right) if side is not None)


def _with_arguments(node: Node, arguments: Mapping[str, Any]) -> Node:
    return replace(node, arguments=tuple(arguments.items()))


def _with_sizes_of(node: Node, moved: Mapping[Link, Link]) -> Node:
    return node.map(lambda leaf: replace(leaf, link=moved.get(leaf.link, leaf.link)) if type(leaf) is Size else leaf)


def _relinked(wiring: Wiring, old: Link, new: Link) -> Wiring:
    return tuple(
        replace(
            _with_sizes_of(node, {old: new}),
            links=tuple((operand, new if link == old else link) for operand, link in node.links),
        )
        for node in wiring
    )
