"""Multiplies one of a program's results by random numbers, which its backward must then share."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from difftest.core.case import Call, Case, ResultRef
from difftest.core.context.data import Context
from difftest.strategies.context.probe import Probe
from difftest.strategies.context.questions import Questions

# Each kind is a chain of operators from the result to its mask, with their other arguments, and which of them draws.
_MASKS: dict[str, tuple[int, tuple[tuple[str, tuple[Any, ...]], ...]]] = {
    "normal": (0, (("aten.randn_like.default", ()),)),
    "uniform": (0, (("aten.rand_like.default", ()), ("aten.lt.Scalar", (0.5,)))),
    "dropout": (1, (("aten.ones_like.default", ()), ("aten.dropout.default", (0.5, True)))),
    "bernoulli": (1, (("aten.full_like.default", (0.5,)), ("aten.bernoulli.default", ()))),
}
_PRODUCT = "aten.mul.Tensor"
_MASK, _KIND, _PLACE = "random mask", "mask of", "mask after"


def add(probe: Probe, questions: Questions, ops: Collection[str], wanted: bool) -> Case:
    """The program, with a mask if one is asked for and fits. `ops` are the operators that it may call."""
    kinds = [kind for kind, (_, chain) in _MASKS.items() if all(op in ops for op in (_PRODUCT, *dict(chain)))]
    if not (kinds and questions.flag(_MASK, wanted)):
        return probe.case
    # A masked copy in place of a view would change what a later write or `as_strided` means.
    copies = not (probe.reads_memory or any(entry.writes for entry in probe.plain.tape.entries))
    results = enumerate(probe.results if copies else ())
    places = [place for place, result in results if isinstance(result, torch.Tensor) and result.requires_grad]
    if places:
        place = questions.some_call(_PLACE, places[::-1])
        case = _masked(probe.case, place, questions.choices.option(_KIND, kinds))
        if probe.runs(case):
            questions.numbers[place + 1 : place + 1] = [None for _ in case.context.masking]
            return case
    questions.forget(_MASK, _KIND, _PLACE)
    return probe.case


def _masked(case: Case, place: int, kind: str) -> Case:
    drawing, chain = _MASKS[kind]
    added = [Call(op, (ResultRef(place + offset), *args)) for offset, (op, args) in enumerate(chain)]
    added.append(Call(_PRODUCT, (ResultRef(place), ResultRef(place + len(chain)))))

    def moved(leaf: Any) -> Any:
        if not isinstance(leaf, ResultRef) or (call := leaf.call % len(case.calls)) < place:
            return leaf
        return ResultRef(call + len(added), leaf.item)

    calls = (*case.calls[: place + 1], *added, *(call.map(moved) for call in case.calls[place + 1 :]))
    draw = place + 1 + drawing
    outputs = (*map(moved, case.outputs), ResultRef(draw))
    context = Context(draws=(draw,), masking=tuple(range(place + 1, place + 1 + len(added))))
    return replace(case, calls=calls, outputs=outputs, context=context)
