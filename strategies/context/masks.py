"""Masks one of a program's results, or picks its rows, by random numbers that its backward must then share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core.case import Call, Case, ResultRef
from difftest.core.context.data import Context
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.strategies.context.probe import Probe
from difftest.strategies.context.questions import Questions
from difftest.strategies.program.sketch import operator

# Each kind gives its calls, and which of them is returned as the draw. `x` is the result, and `t` those of the calls.
_Kind = Callable[[ResultRef, Sequence[ResultRef], Shape], tuple[int, list[Call]]]
_KINDS: dict[str, _Kind] = {
    "normal": lambda x, t, _: (0, [_call("randn_like", x), _call("mul", x, t[0])]),
    "uniform": lambda x, t, _: (0, [_call("rand_like", x), _call("lt", t[0], 0.5), _call("mul", x, t[1])]),
    "dropout": lambda x, t, _: (1, [_call("ones_like", x), _call("dropout", t[0], 0.5, True), _call("mul", x, t[1])]),
    "bernoulli": lambda x, t, _: (1, [_call("full_like", x, 0.5), _call("bernoulli", t[0]), _call("mul", x, t[1])]),
    "integers": lambda x, t, sizes: (0, [_made("randint.low", 0, 2, sizes), _call("mul", x, t[0])]),
    "shuffle": lambda x, t, sizes: (0, [_made("randperm", sizes[0]), _call("index", x, (t[0],))]),
    # Stochastic depth: some rows are picked, and added back.
    "some rows": lambda x, t, sizes: (
        1,
        [
            _made("randperm", sizes[0]),
            _call("slice", t[0], 0, 0, (sizes[0] + 1) // 2),
            _call("index", x, (t[1],)),
            _call("index_add", x, 0, t[1], t[2]),
        ],
    ),
}
_OF_ROWS = ("shuffle", "some rows")
_MOST_CALLS = 4
_MASK, _KIND, _PLACE = "random mask", "mask of", "mask after"


def _call(name: str, *args: Any) -> Call:
    return Call(operator(name), args)


def _made(name: str, *args: Any) -> Call:
    """With the keywords that the public function passes on, since Inductor's patterns ask for them."""
    return Call(operator(name), args, (("device", literals.DEVICE), ("pin_memory", False)))


def _calls(kind: str, place: int, sizes: Shape) -> tuple[int, list[Call]]:
    return _KINDS[kind](ResultRef(place), [ResultRef(place + 1 + offset) for offset in range(_MOST_CALLS)], sizes)


def add(probe: Probe, questions: Questions, ops: Collection[str], wanted: bool) -> Case:
    """The program, with a mask if one is asked for and fits. `ops` are the operators that it may call."""
    kinds = [kind for kind in _KINDS if all(call.target in ops for call in _calls(kind, 0, (2,))[1])]
    if not (kinds and questions.flag(_MASK, wanted)):
        return probe.case
    # A masked copy in place of a view would change what a later write or `as_strided` means.
    copies = not (probe.reads_memory or any(entry.writes for entry in probe.plain.tape.entries))
    results = enumerate(probe.results if copies else ())
    places = [place for place, result in results if isinstance(result, torch.Tensor) and result.requires_grad]
    if places:
        place = questions.some_call(_PLACE, places[::-1])
        kind, sizes = questions.choices.option(_KIND, kinds), tuple(probe.results[place].shape)
        fits = bool(sizes) or kind not in _OF_ROWS
        if fits and probe.runs(case := _masked(probe.case, place, *_calls(kind, place, sizes))):
            questions.numbers[place + 1 : place + 1] = [None for _ in case.context.masking]
            return case
    questions.forget(_MASK, _KIND, _PLACE)
    return probe.case


def _masked(case: Case, place: int, drawing: int, added: Sequence[Call]) -> Case:
    def moved(leaf: Any) -> Any:
        if not isinstance(leaf, ResultRef) or (call := leaf.call % len(case.calls)) < place:
            return leaf
        return ResultRef(call + len(added), leaf.item)

    calls = (*case.calls[: place + 1], *added, *(call.map(moved) for call in case.calls[place + 1 :]))
    draw = place + 1 + drawing
    outputs = (*map(moved, case.outputs), ResultRef(draw))
    context = Context(draws=(draw,), masking=tuple(range(place + 1, place + 1 + len(added))))
    return replace(case, calls=calls, outputs=outputs, context=context)
