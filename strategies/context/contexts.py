"""Puts a drawn program into a context. The odds favour what each setting is about, and what can share a build."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import torch

from difftest.core.case import Case
from difftest.core.context import settings
from difftest.core.context.data import Context, Kind, Region
from difftest.strategies.choices import Choices
from difftest.strategies.context import masks, python
from difftest.strategies.context.probe import Probe
from difftest.strategies.context.questions import Questions
from difftest.strategies.draw import Scope

# Percent of programs. A pair is for those without and with a matrix product, a convolution or attention.
_MODULE = (15, 50)
_AUTOCAST = (2, 20)
_REGION = (2, 10)
_AUTOTUNED = (0, 8)  # of frozen modules. Each product then costs seconds
_FROZEN = 60  # of modules without gradients
_OPTIONAL, _OPTIONAL_WITH_JOINS = 6, 40
_PUBLIC_NAMES = 35
_BREAKS = 4  # a graph break and a change each cost a build of their own
_CHANGE = 4
# Percent of programs with gradients.
_MEMORY = 30
_MASK = 25
_LATE_WRITES = 60
_SWITCHED_OFF = "off"


class Contexts:
    """A campaign gives `add` to its generator of programs, with the `kinds` that the backend supports."""

    def __init__(self, kinds: Collection[Kind], scope: Scope, ops: Collection[str]) -> None:
        """`ops` are the operators that programs may call."""
        self._kinds, self._ops = kinds, frozenset(ops)
        self._narrow = [dtype for dtype in (torch.bfloat16, torch.float16) if dtype in scope.dtypes]

    def add(self, case: Case, choices: Choices) -> Case:
        questions, probe, kinds = Questions(choices, case), Probe(case), self._kinds
        if Kind.BACKWARD in kinds and case.requires_grad:
            masked = masks.add(probe, questions, self._ops, choices.chance(_MASK) and not choices.needs.gradients)
            probe = probe if masked is case else Probe(masked)
        context = probe.case.context
        if Kind.BACKWARD in kinds and case.requires_grad and not context.draws:
            context = replace(context, late_writes=questions.flag("late writes", choices.chance(_LATE_WRITES)))
        if Kind.WEIGHTS in kinds:
            context = self._weights(context, probe, questions)
        if Kind.SETTINGS in kinds:
            context = replace(context, settings=_settings(context, probe, questions))
        if Kind.PYTHON in kinds:
            context = self._python(context, probe, questions)
        if Kind.AUTOCAST in kinds:
            context = self._autocast(context, probe, questions)
        return replace(probe.case, context=context)

    def _weights(self, context: Context, probe: Probe, questions: Questions) -> Context:
        inputs, needed = probe.case.inputs, settings.FREEZING in questions.choices.needs.settings
        wanted = needed or _chance(_MODULE, probe, questions)
        if not questions.flag("in a module", wanted):
            return context
        eager, written = probe.plain.eager, probe.plain.written
        storages = Counter(item.storage for item in inputs)
        roles: dict[str, list[int]] = {"parameter": [], "buffer": []}
        # The first input stays an argument. A constant's memory is the build's own, so nothing may depend on it.
        for index, item in list(enumerate(inputs))[1:] if not probe.reads_memory else ():
            shared = storages[item.storage] > 1 or item.layouts & {"zero-stride", "overlapping"}
            if shared or index in eager.aliases or index in eager.reshaped:
                continue
            pool = ["parameter", "parameter", "buffer"]
            if item.requires_grad:
                pool = ["parameter"]
            elif index in written or not item.dtype.is_floating_point:
                pool = ["buffer"]
            if role := questions.ask(f"{item.name} is a", pool, needed or (wanted and questions.choices.chance(80))):
                roles[role].append(index)
        if not any(roles.values()):
            questions.forget("in a module")
        state = tuple(index for index in roles["buffer"] if index in written)
        return replace(context, parameters=tuple(roles["parameter"]), buffers=tuple(roles["buffer"]), written=state)

    def _python(self, context: Context, probe: Probe, questions: Questions) -> Context:
        choices = questions.choices
        # Inductor's passes before autograd look for public names.
        wanted = choices.chance(_PUBLIC_NAMES) or (bool(choices.source) and settings.OPTIONAL[0] in context.settings)
        needed = choices.needs.public_names
        spelled = python.spellings(probe, questions, wanted if needed is None else needed)
        context = replace(context, spellings=spelled, breaks=python.breaks(questions, choices.chance(_BREAKS)))
        if context.frozen:
            return context
        return replace(context, change=python.change(probe, questions, spelled, self._ops, choices.chance(_CHANGE)))

    def _autocast(self, context: Context, probe: Probe, questions: Questions) -> Context:
        # bfloat16 is the one that every CPU's kernels are written for, and each dtype is a build more.
        narrow = [*self._narrow[:1], *self._narrow[:1], *self._narrow]
        outer = questions.ask("autocast to", narrow, _chance(_AUTOCAST, probe, questions))
        wanted = questions.choices.chance(40) if outer else _chance(_REGION, probe, questions)
        pool: list[torch.dtype | str] = [*narrow]
        inner = questions.ask("region of", [_SWITCHED_OFF, _SWITCHED_OFF, *pool[-1:]] if outer else pool, wanted)
        region = None
        if inner is not None:
            # Left unanswered, as when the reducer has dropped its call, each end is the program's own.
            calls = questions.calls
            start = questions.call("region from", calls, wanted) or 0
            last = questions.call("region to", [place for place in calls if place >= start], wanted)
            stop = len(probe.case.calls) if last is None else last + 1
            region = Region(start, stop, inner if isinstance(inner, torch.dtype) else None)
        cast = replace(context, autocast=outer, region=region)
        if not cast.casts or probe.runs(replace(probe.case, context=cast)):
            return cast
        questions.forget("autocast to", "region of", "region from", "region to")
        return context


def _settings(context: Context, probe: Probe, questions: Questions) -> tuple[str, ...]:
    choices, training = questions.choices, probe.case.requires_grad
    wanted: tuple[str, ...] = ()
    if (needed := choices.needs.settings) and (context.weights or settings.FREEZING not in needed):
        wanted = needed
    elif context.weights and not training and choices.chance(_FROZEN):
        wanted = settings.AUTOTUNED if _chance(_AUTOTUNED, probe, questions) else settings.FROZEN
    elif training and choices.chance(_MEMORY):
        wanted = choices.one_of((settings.LEAST_MEMORY, settings.LEAST_MEMORY, settings.LESS_MEMORY))
    elif choices.chance(_OPTIONAL_WITH_JOINS if probe.joins else _OPTIONAL):
        wanted = settings.OPTIONAL
    # Freezing runs under `no_grad`.
    names = [name for name in settings.SETTINGS if not (training and name == settings.FREEZING)]
    return tuple(name for name in names if questions.flag(f"setting {name}", name in wanted))


def _chance(percents: tuple[int, int], probe: Probe, questions: Questions) -> bool:
    """The program is run only if the outcome depends on what it calls."""
    source = questions.choices.source
    roll = 99 - source(100) if source else 100
    return roll < percents[0] or (roll < percents[1] and probe.multiplies_matrices)
