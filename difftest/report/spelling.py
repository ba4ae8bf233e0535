"""Operators as users write them."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from difftest.core import source
from difftest.core.case import Call

_HOMES = {
    "torch.": torch,
    "torch.nn.functional.": torch.nn.functional,
    "torch.special.": torch.special,
    "torch.linalg.": torch.linalg,
    "Tensor.": torch.Tensor,
}


def candidates(op: str) -> Iterator[tuple[str, Any]]:
    """Public functions that may be this ATen operator. Only trying one tells whether it takes the same arguments."""
    name = op.split(".")[1]
    homes = sorted(_HOMES.items(), key=lambda home: name.endswith("_") != (home[0] == "Tensor."))
    for prefix, home in homes:
        own = name.removeprefix(prefix.split(".")[1] + "_")
        for short in dict.fromkeys((own, own.replace("log_sigmoid", "logsigmoid"))):
            if not short.startswith("_") and callable(found := getattr(home, short, None)):
                yield prefix + short, found


def speller(names: Mapping[str, str]) -> source.Speller:
    """`names` has the public name of each operator that is to be written so."""

    def spell(call: Call, arguments: list[str]) -> str:
        if (name := names.get(str(call.target))) is None:
            return source.spell(call, arguments)
        if name.startswith("Tensor."):
            return f"{arguments[0]}.{name.removeprefix('Tensor.')}({', '.join(arguments[1:])})"
        return f"{name}({', '.join(arguments)})"

    return spell
