"""What a case would add to those that have been tried: hashes of the pairs of its properties."""

import itertools
from dataclasses import replace

from difftest.core.case import Case
from difftest.semantics import features


def of_call(case: Case) -> set[int]:
    """Each layout, argument and kind of size, alone and beside the dtype."""
    found = features.of_signature(replace(case, transform=None))  # or transforms would exceed their share
    coarse = {name: value for name, value in found.items() if name != "elements"}
    coarse["length"] = float(found["length"]) >= 16
    # An empty input shows only whether the call is taken, so it earns no more than that.
    items = [("an empty input", True)] if found["an empty input"] else coarse.items()
    return {hash((case.ops, item, dtype)) for item in items for dtype in (None, found["dtype"])}


def of_arguments(case: Case) -> set[int]:
    """Every two of the things on which formulas branch: the dtype, the arguments, and which sizes are 1."""
    found = features.of_signature(case)
    items: list[object] = [item for item in found.items() if item[0].startswith(("argument", "dtype", "requires"))]
    items += [(item.name, tuple(size == 1 for size in item.sizes[-2:])) for item in case.inputs[:3]]
    return {hash((case.ops, *pair)) for pair in itertools.combinations(items, 2)}
