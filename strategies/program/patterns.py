"""Which call comes next in a program. The odds favour what compilers rewrite."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from difftest.core.runtime.internals import OpOverload
from difftest.semantics import declarations, exactness, operators
from difftest.semantics.properties import Family
from difftest.strategies import rules
from difftest.strategies.choices import Choices
from difftest.strategies.program import idioms

# An operator's kind, by the module in `ops/` that registers its rule.
_KINDS = {
    **dict.fromkeys(("view", "slicing"), "view"),
    **dict.fromkeys(("reduction", "softmax"), "reduction"),
    **dict.fromkeys(("matmul", "convolution"), "product"),
    **dict.fromkeys(("join", "index", "padding"), "move"),
    **dict.fromkeys(("pooling", "loss", "sorting", "resampling", "embedding", "attention"), "other"),
    **dict.fromkeys(("pointwise", "special"), "pointwise"),
    "activation": "activation",
    "normalisation": "norm",
    "cast": "cast",
    "factory": "constant",
}
# What follows each kind, with its weight. "arithmetic" is the few operators below; so are "identity" and "scaling",
# with a Python number.
_FOLLOWING = {
    "": "view 6 product 6 pointwise 3 arithmetic 3 move 3 cast 2 constant 1 norm 1 other 1 scaling 4",
    "view": "scaling 2 arithmetic 5 pointwise 4 view 4 write 3 reduction 2 product 2 move 2 identity 1 cast 1",
    "pointwise": "reduction 7 pointwise 4 arithmetic 3 view 2 cast 2 move 2 write 1 identity 1 other 1 constant 1",
    "arithmetic": "reduction 7 pointwise 3 arithmetic 3 activation 3 view 2 other 2 cast 1 move 1 product 1 write 1",
    "scaling": "activation 4 reduction 3 pointwise 3 arithmetic 2 other 2 norm 1 product 1 scaling 1 cast 1",
    "identity": "arithmetic 4 write 3 pointwise 3 reduction 2 view 2 move 1",
    "activation": "scaling 2 product 3 arithmetic 3 reduction 3 other 2 view 2 cast 1 move 1",
    "reduction": "arithmetic 6 pointwise 4 view 2 reduction 2 cast 1 move 1 product 1",
    "product": "scaling 2 arithmetic 8 activation 4 norm 3 view 2 pointwise 2 reduction 1 cast 1 write 1 move 1",
    "norm": "activation 5 product 2 arithmetic 2 view 1 cast 1 reduction 1",
    "cast": "cast 3 pointwise 4 arithmetic 3 reduction 3 product 1 write 1 view 1",
    "constant": "arithmetic 5 pointwise 4 reduction 3 move 3 write 2 cast 1 view 1",
    "move": "write 4 view 3 arithmetic 3 reduction 3 pointwise 2 move 2 product 1 other 1",
    "write": "arithmetic 3 view 2 pointwise 2 reduction 2 write 2 move 2",
    "other": "arithmetic 3 pointwise 2 view 2 reduction 2 activation 1",
}
_ARITHMETIC = {"aten.add.Tensor": 4, "aten.mul.Tensor": 3, "aten.sub.Tensor": 2, "aten.div.Tensor": 2}
# Numbers for which a simplifier drops the call, or is tempted to.
_IDENTITIES = {
    "add": (0, 0.0, 1e-8, 1e-12),
    "sub": (0, 0.0, 1e-8),
    "mul": (1, 1.0, 0, 0.0, -1),
    "div": (1, 1.0, -1),
}
_SCALES = (0.5, 2.0, 3.0, 0.125, 1.5)
_UNFIT_TAGS = (torch.Tag.nondeterministic_seeded, torch.Tag.data_dependent_output, torch.Tag.inplace_view)


def kind_of(op: str) -> str | None:
    """The operator's kind, which decides what follows it, or None if programs do not call it."""
    target, stem, rule = operators.resolve(op), operators.stem(op), rules.find(op)
    if rule is None or not isinstance(target, OpOverload) or "backward" in stem or stem.startswith("sym_"):
        return None
    declared = declarations.of(op)
    random = any(tag in target.tags for tag in _UNFIT_TAGS) and not declared.attends
    bits = declared.family in (Family.BITS, Family.UNINITIALISED)
    written = [item for item in operators.parameters(op) if item.written]
    if random or bits or declared.sized_by_data or declared.needs_layout or exactness.reinterprets(op):
        return None
    if written:
        return "write" if [item.name for item in written] == ["self"] else None
    kind = _KINDS.get(rule.__module__.rpartition(".")[2])
    return "move" if kind == "view" and "scatter" in stem else kind


def _weight(kind: str, models: int) -> int:
    """Rewrites are written for the layers that models use, whereas any operator may be fused into a loop."""
    return 1 + round(models**0.6 if kind in ("product", "norm", "activation", "view") else math.log(1 + models, 4))


class Patterns:
    """The odds with which `Programs` picks its next operator. `popularity` says how many models call an operator."""

    def __init__(self, ops: Iterable[str], popularity: Callable[[str], int]) -> None:
        self._pools: dict[str, list[str]] = {}
        for op in ops:
            if (kind := kind_of(op)) is not None:
                self._pools.setdefault(kind, []).extend([op] * _weight(kind, popularity(op)))
            for kind in ("arithmetic", "identity", "scaling") if op in _ARITHMETIC else ():
                self._pools.setdefault(kind, []).extend([op] * _ARITHMETIC[op])
        self.ops = frozenset(op for pool in self._pools.values() for op in pool)
        self._following = {kind: self._weighted(text.split()) for kind, text in _FOLLOWING.items()}
        pure = [op for op in sorted(self.ops) if kind_of(op) != "write"]
        for group, stems in idioms.GROUPS.items():
            forms = [found for stem in stems.split() if (found := [op for op in pure if operators.stem(op) == stem])]
            # Each stem is as likely as the next, however many forms it has.
            self._pools[group] = [form[n % len(form)] for form in forms for n in range(math.lcm(*map(len, forms)))]
        self.idioms = [idiom for idiom in idioms.IDIOMS if all(map(self._pools.get, idiom))]

    def _weighted(self, words: list[str]) -> list[str]:
        pairs = zip(words[::2], words[1::2], strict=True)
        # Every kind can follow every other, so that a few chosen operators still make programs.
        return [*(kind for kind, count in pairs if kind in self._pools for _ in range(3 * int(count))), *self._pools]

    def after(self, kind: str, choices: Choices) -> str:
        return choices.one_of(self._following[kind])

    def call(self, name: str, choices: Choices) -> tuple[str, str, dict[str, Any]]:
        """Picks an operator of a kind or group. Returns its kind, its name and the arguments to lean towards."""
        op = choices.one_of(self._pools[name])
        numbers = {"identity": _IDENTITIES.get(operators.stem(op)), "scaling": _SCALES}.get(name)
        kind = name if name in _FOLLOWING else kind_of(op) or ""
        return kind, op, {"other": choices.one_of(numbers), "alpha": 1} if numbers else {}
