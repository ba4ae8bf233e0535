"""The geometry of the pictures in `report.html`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from difftest.report import overview
from difftest.report.overview import Report

# Error over budget at which each shade begins. The first two are within the budget.
_SHADES = (0.25, 1.0, 4.0, 100.0)
_MOST_COLUMNS = 32


class Heat(NamedTuple):
    """A heat map of where in a tensor the errors lie."""

    caption: str
    columns: int
    cells: list[tuple[int, str]]  # a shade and a label


class Bar(NamedTuple):
    """One bar of the histogram of error against budget."""

    label: str
    checks: int
    percent: float  # of the tallest


def heat(errors: Sequence[float], sizes: Sequence[int]) -> Heat:
    """A cell for each element, in rows like the tensor's. In a large tensor, a cell covers a range of elements."""
    elements = math.prod(sizes) if sizes else len(errors)
    whole = elements == len(errors)
    cells = []
    for index, error in enumerate(errors):
        start, end = index * elements // len(errors), -(-(index + 1) * elements // len(errors))
        where = _index(start, sizes) if whole else f"{_index(start, sizes)} to {_index(end - 1, sizes)}"
        cells.append((sum(error > shade for shade in _SHADES), f"{where}: {error:.3g} times the budget"))
    columns = sizes[-1] if whole and len(sizes) > 1 and 1 < sizes[-1] <= _MOST_COLUMNS else _MOST_COLUMNS
    how = "" if whole else f", flattened; a cell is the worst of about {round(elements / len(errors)):,}"
    return Heat(f"{list(sizes) if sizes else overview.count(elements, 'element')}{how}", columns, cells)


def _index(flat: int, sizes: Sequence[int]) -> str:
    return str([flat // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes)] or [flat])


def budget(report: Report) -> list[Bar]:
    """Bars for the passes, by the share of their budget that they used, least first; and then one for failures."""
    used = report["budget_used"]
    labels = ["1" if not index else f"1/{2**index}" for index in range(len(used))]
    pairs = [*reversed(list(zip(labels, used, strict=True))), ("fail", report["totals"]["failed"])]
    # Logarithmic: exact results outnumber the rest a thousand to one.
    tallest = math.log1p(max(count for _, count in pairs)) or 1.0
    return [Bar(label, count, round(100 * math.log1p(count) / tallest, 1)) for label, count in pairs]


def abbreviated(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.1f}M"


def timeline(report: Report) -> dict[str, str]:
    """The points of a rising staircase in a square of 100, for new findings and for all of them."""
    rows = report["findings"]
    end = max([report["seconds"], *(row["seconds_to_find"] for row in rows)]) or 1.0
    lines = {}
    for name, chosen in (("all", rows), ("new", overview.new(report))):
        points, height = ["0,100"], 100.0
        for seconds in sorted(row["seconds_to_find"] for row in chosen):
            x, below, height = 100 * seconds / end, height, height - 100 / len(rows)
            points += [f"{x:.2f},{below:.2f}", f"{x:.2f},{height:.2f}"]
        lines[name] = " ".join([*points, f"100,{height:.2f}"])
    return lines
