"""A program's wiring: its operators and which feeds which. All else about a call is its rule's choices."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from difftest.semantics.operators import STAND_IN


class Link(NamedTuple):
    """An earlier tensor: an input that a node brought in as its `operand`, or else that node's result."""

    node: int
    operand: str = ""
    item: int | None = None


@dataclass(frozen=True, slots=True)
class Node:
    """One call. An operand without a link is a new input."""

    number: int  # stays as other nodes go, and starts the names of its choices
    op: str
    links: tuple[tuple[str, Link], ...] = ()
    shown: bool = False  # returned even though a later call reads it


Wiring = tuple[Node, ...]


def choice_name(number: int, name: str) -> str:
    return f"{number}.{name}"


def input_name(number: int, operand: str) -> str:
    name = "x" if operand in ("self", "input") else operand
    return f"{name}{'_' * name[-1].isdigit()}{number}"


def only(wiring: Wiring, kept: Collection[int]) -> Wiring:
    """These nodes. What the others gave them becomes an input, still shared among those that read it."""
    moved: dict[Link, Link] = {}
    found = []
    for node in (node for node in wiring if node.number in kept):
        links = []
        for operand, link in node.links:
            if link.node in kept or link in moved:
                links.append((operand, moved.get(link, link)))
            else:
                moved[link] = Link(node.number, operand)
        found.append(replace(node, links=tuple(links)))
    return tuple(found)


def ancestry(wiring: Wiring, number: int) -> set[int]:
    """A node, and those whose results reach it."""
    found = {number}
    for node in reversed(wiring):
        if node.number in found:
            found.update(link.node for _, link in node.links if not link.operand)
    return found


def pieces(wiring: Wiring) -> Iterator[Wiring]:
    """The boldest cuts: each call alone, each pair of which one feeds the other, and each result's ancestry."""
    yield from (only(wiring, {node.number}) for node in wiring)
    yield from (only(wiring, {link.node, node.number}) for node in wiring for _, link in node.links)
    yield from (only(wiring, ancestry(wiring, node.number)) for node in wiring)


def shorter(wiring: Wiring) -> Iterator[Wiring]:
    """With one call fewer: its result made an input, or its readers given its own operand."""
    numbers = {node.number for node in wiring}
    for node in wiring if len(wiring) > 1 else ():
        yield only(wiring, numbers - {node.number})
        if node.links and (bypassed := _relinked(wiring, Link(node.number), node.links[0][1])) != wiring:
            yield only(bypassed, numbers - {node.number})


def plainer(wiring: Wiring) -> Iterator[Wiring]:
    """As many calls, with an output or a shared tensor fewer."""
    for index, node in enumerate(wiring):
        changes = [replace(node, shown=False)] * node.shown
        changes += [replace(node, links=tuple(one for one in node.links if one != gone)) for gone in node.links]
        yield from ((*wiring[:index], changed, *wiring[index + 1 :]) for changed in changes)


def standing_in(wiring: Wiring, index: int) -> Wiring:
    """With the stand-in for one call."""
    node = wiring[index]
    changed = replace(node, op=STAND_IN, links=tuple(("self", link) for _, link in node.links[:1]))
    return (*wiring[:index], changed, *wiring[index + 1 :])


def weight(wiring: Wiring) -> int:
    return sum(len(node.links) + node.shown for node in wiring)


def _relinked(wiring: Wiring, old: Link, new: Link) -> Wiring:
    return tuple(
        replace(node, links=tuple((operand, new if link == old else link) for operand, link in node.links))
        for node in wiring
    )
