"""ATen operators under the public names that users write, such as `torch.neg`."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from difftest.core.case import Call
from difftest.core.text import source

_HOMES = {
    "torch.": torch,
    "torch.nn.functional.": torch.nn.functional,
    "torch.special.": torch.special,
    "torch.linalg.": torch.linalg,
    "torch.fft.": torch.fft,
    "Tensor.": torch.Tensor,
}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%", "pow": "**"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "bitwise_and": "&", "bitwise_or": "|"}
_SIGNS |= dict.fromkeys(("matmul", "mm", "bmm"), "@")


def candidates(op: str) -> Iterator[tuple[str, Any]]:
    """Public functions that may be this ATen operator. Only trying one tells whether it takes the same arguments."""
    name = op.split(".")[1]
    # An in-place operator is usually written as a method, and any other as a function.
    homes = sorted(_HOMES.items(), key=lambda home: name.endswith("_") != (home[0] == "Tensor."))
    for prefix, home in homes:
        own = name.removeprefix(prefix.split(".")[1] + "_")
        for short in dict.fromkeys((own, own.replace("log_sigmoid", "logsigmoid"))):
            if not short.startswith("_") and callable(found := getattr(home, short, None)):
                yield prefix + short, found


def of(op: str) -> list[str]:
    """The names of its `candidates`, and its sign if Python has one for it."""
    return [*(name for name, _ in candidates(op)), *filter(None, [_SIGNS.get(op.split(".")[1])])]


def most_keywords(name: str, call: Call) -> int:
    """How many of the call's positional arguments could be written as keywords under this name."""
    if name in _SIGNS.values():
        return 0
    return len(call.args) - name.startswith("Tensor.")


def as_value(op: str, like: str | None) -> str:
    """An expression for the operator itself: from the same place as the public name `like`, if it is there."""
    home = (like or "").rpartition(".")[0]
    name = next((name for name, _ in candidates(op) if name.rpartition(".")[0] == home), None)
    if name is None:
        return source.spell(Call(op, ()), []).removesuffix("()")
    return f"torch.{name}" if home == "Tensor" else name


def spell(call: Call, arguments: list[str], public_names: Mapping[str, str]) -> str:
    """Writes a call under its operator's public name, if it is given one, and otherwise through `torch.ops`."""
    if (name := public_names.get(str(call.target))) is None:
        return source.spell(call, arguments)
    if name in _SIGNS.values():
        return f" {name} ".join(f"({text})" if text.startswith("-") or " " in text else text for text in arguments)
    if name.startswith("Tensor."):
        return f"{arguments[0]}.{name.removeprefix('Tensor.')}({', '.join(arguments[1:])})"
    return f"{name}({', '.join(_as_people_write(name, call, arguments))})"


def _as_people_write(name: str, call: Call, arguments: list[str]) -> list[str]:
    """Two functions take their arguments otherwise than ATen does, and Inductor's passes know only that way."""
    if name == "torch.nn.functional.batch_norm" and call.target == "aten.batch_norm.default":
        x, weight, bias, mean, variance, *rest, _ = arguments
        return [x, mean, variance, weight, bias, *rest]
    if name == "torch.einsum" and len(arguments) == 2 and arguments[1].startswith("["):
        return [arguments[0], arguments[1][1:-1]]
    return arguments
