"""`Converter`: a backend that is one function from a module to something that runs."""

import inspect
import itertools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from difftest.backends import first_calls
from difftest.backends.base import Backend, Script
from difftest.backends.builds import Arguments, Build, Job
from difftest.core.case import Case
from difftest.core.context import code
from difftest.core.runtime import objects, tensors
from difftest.core.text import literals, source
from difftest.core.traits import Traits
from difftest.core.user_code import methods
from difftest.semantics import operators

# How a reproducer makes a tuple of tensors out of what `fn` returns.
_ONE = "(fn(*args),)"
_LEAVES = "tuple(leaf for leaf in torch.utils._pytree.tree_leaves(fn(*args)) if leaf is not None)"


class Converter(Backend):
    """A subclass needs `name` and `convert`. Its builds call `convert`, and its reproducers hold a copy of it.

    With `Traits(batch=)`, that many cases are converted as one module.
    """

    traits = Traits(containers=True)

    @staticmethod
    def convert(model: torch.nn.Module, example: tuple[Any, ...]) -> Callable[..., Any]:
        """Something that is called as `model` is, and that returns what it does.

        Any further parameter is given the backend's attribute of that name, which must be a literal.
        """
        raise NotImplementedError

    @property
    def omits_none(self) -> bool:
        return not self.traits.containers

    def keywords(self) -> dict[str, Any]:
        """The further arguments of `convert`, where they are not its defaults."""
        further = list(inspect.signature(self.convert).parameters.values())[2:]
        given = ((item, getattr(self, item.name, item.default)) for item in further)
        return {item.name: value for item, value in given if value != item.default}

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        build = self.build_alone(job, device)
        return lambda *arguments: build.run({0: arguments})[0]

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return self._converted(jobs, device) if self.traits.batch > 1 else super().build(jobs, device)

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return self._converted([job], device)

    def _converted(self, jobs: Sequence[Job], device: torch.device) -> Build:
        model = Joined(jobs, device, flat=not self.traits.containers)
        return Converted(model, self.convert(model, model.example(), **self.keywords()), device)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        imports, convert = methods.script_for(self.convert)
        keywords = "".join(f", {name}={value!r}" for name, value in self.keywords().items())
        every, constants = source.parameter_names(case), case.context.constants
        held, taken = code.split_names(case, constants)
        lines, function = [], "fn"
        if not self.traits.containers:
            lines, function = ["def as_tuple(*args):", f"    return {_ONE if single else _LEAVES}", ""], "as_tuple"
        if constants:
            lines += [*code.module(case, constants, function), f"{', '.join(every)} = inputs()"]
            call = f"{convert}(Model({', '.join(held)}).eval(), {literals.as_tuple(taken)}{keywords})"
        else:
            lines += ["class Model(torch.nn.Module):", f"    def forward({', '.join(['self', *every])}):"]
            lines += [f"        return {function}({', '.join(every)})", ""]
            call = f"{convert}(Model().eval(), inputs(){keywords})"
        first = "[0]" if single and not self.traits.containers else ""
        if not (constants or first):
            return Script([*lines, f"tested = {call}"], imports)
        tested = f"tested = lambda {', '.join(every)}: compiled({', '.join(taken)}){first}"
        return Script([*lines, f"compiled = {call}", tested], imports)


class Joined(torch.nn.Module):
    """Cases as one module, which holds their constant weights, and takes their other arguments in order.

    One case returns its own result, and several a tuple of theirs. If `flat`, it is one tuple of all their tensors.
    """

    def __init__(self, jobs: Sequence[Job], device: torch.device, flat: bool) -> None:
        super().__init__()
        self.jobs, self.flat = jobs, flat
        self._function = source.function([job.case for job in jobs], str(device), operators.callee)
        # torch.export keeps only frames of this name in a node's stack, by which an error points at its case.
        self._function.__code__ = self._function.__code__.replace(co_name="forward")
        self._weights: list[str | None] = []  # for each of the function's parameters, its name if it is held here
        # torch.export takes no result that is an object, such as a decoder's cache. Its tensors go out alone, and
        # the rest is kept here, where the export does not put it back as it was.
        self._has_objects = any(str(step).startswith(".") for job in jobs for form in job.forms for step in form.path)
        self._kept = types.SimpleNamespace(template=None)
        for slot, job in enumerate(jobs):
            self._hold(slot, job)
        self.training = False  # not `eval()`, which would change the mode of a user's module too

    def _hold(self, slot: int, job: Job) -> None:
        context = job.case.context
        for index, given in enumerate(job.example()):
            name = f"weight{len(self._weights)}"
            self._weights.append(name if index in context.constants else None)
            if index in context.constants and index in context.parameters:
                self.register_parameter(name, torch.nn.Parameter(given.detach().clone(), requires_grad=False))
            elif index in context.constants:
                self.register_buffer(name, given.detach().clone())
        # A user's module must be a child, or its weights are traced as constants of unknown origin.
        for index, call in enumerate(job.case.calls):
            if isinstance(callee := operators.callee(call.target), torch.nn.Module):
                self.add_module(f"module{slot}_{index}", callee)

    def forward(self, *arguments: Any) -> Any:
        given = iter(arguments)
        *results, _ = self._function(*(getattr(self, name) if name else next(given) for name in self._weights))
        if self.flat:
            return tuple(leaf for leaf in tensors.flatten(results) if leaf is not None)
        if self._has_objects and (parted := objects.Template.of(results)):
            self._kept.template = parted[0]
            return tuple(parted[1].values())
        return results[0] if len(self.jobs) == 1 else tuple(results)

    def example(self) -> tuple[Any, ...]:
        return self.arguments({})

    def arguments(self, by_slot: Mapping[int, Arguments]) -> tuple[Any, ...]:
        """What the module takes. A slot that is not given gets its example."""
        every = (by_slot[slot] if slot in by_slot else job.example() for slot, job in enumerate(self.jobs))
        pairs = zip(self._weights, itertools.chain.from_iterable(every), strict=True)
        return tuple(given for name, given in pairs if name is None)

    def by_slot(self, result: Any) -> Sequence[Any]:
        """Each case's part of what the module, or its conversion, returned."""
        if self._kept.template is not None:
            return list(self._kept.template(*result))
        if len(self.jobs) == 1:
            return [result]
        if not self.flat:
            return list(result)
        ends = [0, *itertools.accumulate(len(job.result_dtypes) for job in self.jobs)]
        if len(result) != ends[-1]:
            raise ValueError(f"the converted batch returns {len(result)} values, expected {ends[-1]}")
        return [result[start:end] for start, end in itertools.pairwise(ends)]


class Converted(Build):
    """What `convert` made of a `Joined` module."""

    def __init__(self, model: Joined, converted: Callable[..., Any], device: torch.device) -> None:
        self._model, self._converted = model, converted
        self.shared = len(model.jobs) > 1
        if self.shared:  # a case that raises would spoil every run of the others, so it must split the batch now
            self.first_calls = first_calls.watched(model.jobs, device, self.run)

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        results = self._model.by_slot(self._converted(*self._model.arguments(arguments)))
        return {slot: results[slot] for slot in arguments}
