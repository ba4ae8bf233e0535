"""Exports cases to ONNX, for every backend that runs the models."""

import contextlib
import functools
import logging
import re
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from difftest.backends import own_failures
from difftest.backends.builds import Job
from difftest.backends.errors import attempt, causes, unless_failed
from difftest.backends.onnx import private, single_nodes
from difftest.core.case import Call, Case, Function
from difftest.core.context import code
from difftest.core.errors import text_of
from difftest.core.runtime import internals, tensors
from difftest.core.strides import Shape
from difftest.core.text import literals, source
from difftest.semantics import custom_operators, declarations, operators

_log = logging.getLogger(__name__)
PACKAGES = ("onnx", "onnxscript")
OPTIMISER, TRANSLATION = "the exporter's optimiser", "the exporter's translation"
_SHORT_CUT = threading.Event()  # set once this process has taken the short cut, and so has its tables
Place = tuple[int, int]  # an input, and one of its dimensions

# Some translations state a limit through `assert`.
_LIMIT = re.compile(r"\bonly\b.{,60}\b(is|are) supported|\bnot implemented for other type")


class Exported:
    """An `onnx.ModelProto` from `Exporter`, and the traced graph's assumptions about the inputs called `names`."""

    def __init__(self, model: Any, graph: torch.fx.Graph, names: Sequence[str], dynamic: bool) -> None:
        self.model, self._dynamic = model, dynamic
        self.rules: Collection[str] = ()  # those of the optimiser that rewrote it, if it was one of a batch
        if dynamic:
            sizes, self._facts = private.assumptions(graph)
            self._sizes = [size for name in names for size in sizes[name]]
            self._holds = functools.cache(self._evaluate)

    def serves(self, shapes: Iterable[Sequence[int]]) -> bool:
        """Whether these input shapes keep the assumptions. ONNX does not check them, and promises nothing else."""
        return not self._dynamic or self._holds(tuple(map(tuple, shapes)))

    def _evaluate(self, shapes: tuple[Shape, ...]) -> bool:
        import sympy  # type: ignore[import-untyped]

        pairs = list(zip(self._sizes, (size for shape in shapes for size in shape), strict=True))
        bound = {symbol: sympy.Integer(size) for symbol, size in pairs if isinstance(symbol, sympy.Symbol)}
        try:
            if any((traced if isinstance(traced, int) else traced.xreplace(bound)) != size for traced, size in pairs):
                return False
            # A fact that is still open concerns a size that depends on the values.
            return not any(fact.xreplace(bound) in (False, sympy.false) for fact in self._facts)
        except (ZeroDivisionError, AssertionError):  # torch's own SymPy functions assert their domains
            _log.debug("the trace's assumptions are undefined for the shapes %s", shapes, exc_info=True)
            return False


@dataclass(frozen=True, slots=True)
class Exporter:
    """Exports with fixed settings. Batches take a short cut through the exporter's private stages."""

    opset: int | None = None
    optimize: bool = True
    dynamic: bool = False

    def batch(self, jobs: Sequence[Job]) -> list[Exported | Exception]:
        """Exports by the short cut where it applies. A case that cannot be exported spoils no other."""
        traced: dict[int, torch.fx.GraphModule | Exception] = {}
        quick = [slot for slot, job in enumerate(jobs) if self._is_plain(job.case) and private.works()]
        for opset in {self._opset(jobs[slot].case) for slot in quick}:
            _SHORT_CUT.set()
            with private.tracing(opset) as trace:
                for slot in (slot for slot in quick if self._opset(jobs[slot].case) == opset):
                    traced[slot] = attempt(self._trace, trace, jobs[slot])
        return [attempt(self._finish, job, traced.get(slot)) for slot, job in enumerate(jobs)]

    def model(self, job: Job) -> Any:
        return unless_failed(self.batch([job])[0]).model

    def _trace(self, trace: private.Trace, job: Job) -> torch.fx.GraphModule:
        _refuse(job)
        return trace(self._function(job.case), job.case.steps[0].inputs, self._symbolic(job.case))

    def _finish(self, job: Job, traced: torch.fx.GraphModule | Exception | None) -> Exported:
        if traced is None:
            return self.alone(job)
        try:
            module = unless_failed(traced)
            names = [node.name for node in module.graph.find_nodes(op="placeholder")]
            weights = {index: tensors.snapshot(job.example()[index]) for index in job.case.context.constants}
            with private.applied_rules() as rules:
                model = private.translate(module, self._opset(job.case), self.optimize, weights)
            exported = Exported(model, module.graph, names, self.dynamic)
            exported.rules = rules
            return exported
        except Exception as error:
            # The exporter has a second way to trace, so a failed trace proves as little as a fault in the short cut.
            if declines(error) or not (error is traced or own_failures.is_ours(error)):
                raise
            _log.debug("the short cut failed on %s, so torch.onnx.export is tried", job.case.ops, exc_info=True)
        return self.alone(job)

    def alone(self, job: Job) -> Exported:
        """Exports as a user would, through `torch.onnx.export`."""
        _refuse(job)
        case, keywords = job.case, self._keywords(job.case)
        if any(symbolic := self._symbolic(case)):
            keywords["dynamic_shapes"] = (tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in symbolic),)
        example = tuple(tensors.snapshot(tensor) for tensor in job.example())
        with self.lent_tables(case):
            program: Any = torch.onnx.export(self._module(case, example), example, verbose=False, **keywords)
        traced = program.exported_program
        return Exported(program.model_proto, traced.graph, traced.graph_signature.user_inputs, self.dynamic)

    def lent_tables(self, case: Case) -> contextlib.AbstractContextManager[None]:
        """A context in which `torch.onnx.export` of this case reuses the short cut's tables, if they are built."""
        # A user's code may bring operators that the tables have not seen.
        remember = _SHORT_CUT.is_set() and _is_aten(case)
        return private.remembered_tables(self._opset(case)) if remember else contextlib.nullcontext()

    def script(self, case: Case) -> list[str]:
        """A reproducer's lines that bind `program` to the export of `fn`."""
        names, forms = source.parameter_names(case), single_nodes.of(case, self.opset)
        keywords = "".join(f", {key}={value!r}" for key, value in self._keywords(case).items())
        if any(symbolic := self._symbolic(case)):
            shapes = repr(tuple(dict.fromkeys(dims, "AUTO") for dims in symbolic))
            keywords += f", dynamic_shapes={shapes.replace(repr('AUTO'), 'torch.export.Dim.AUTO')}"

        def spell(call: Call, arguments: list[str]) -> str:
            form = forms.get(str(call.target))
            return f"{form.function.__name__}({', '.join(arguments)})" if form else source.spell(call, arguments)

        lines = [f"# {remark}" for remark in single_nodes.remarks(case)]
        lines += [line for form in forms.values() for line in (*source.copy_of(form.function), "")]
        if forms:
            lines += [*source.definition(case, "as_nodes", "cpu", spell), ""]
        if constants := case.context.constants:
            held, taken = code.split_names(case, constants)
            model, example = f"Model({', '.join(held)}).eval()", literals.as_tuple(taken)
            return [
                *lines,
                *code.module(case, constants, "as_nodes" if forms else "fn"),
                f"{', '.join(names)} = inputs()",
                f"program = torch.onnx.export({model}, {example}, verbose=False{keywords})",
            ]
        ties = [[f"{names[index]}.shape[{dim}]" for index, dim in pair] for pair in self._ties(case)]
        return [
            *lines,
            "class Model(torch.nn.Module):",
            f"    def forward({', '.join(['self', *names])}):",
            *(f"        torch._check({first} == {second})" for first, second in ties),
            f"        return {'as_nodes' if forms else 'fn'}({', '.join(names)})",
            "",
            f"program = torch.onnx.export(Model().eval(), inputs(), verbose=False{keywords})",
        ]

    def _is_plain(self, case: Case) -> bool:
        """Whether the short cut is known to give the model that the public export gives."""
        # With symbolic sizes, the exporter swaps a recurrent layer for a loop before it traces.
        loops = self.dynamic and any(declarations.of(op).recurrent for op in case.ops)
        return _is_aten(case) and not loops and not any(map(operators.reshapes_in_place, case.ops))

    def _opset(self, case: Case) -> int | None:
        return self.opset or max((form.opset for form in single_nodes.of(case, None).values()), default=0) or None

    def _keywords(self, case: Case) -> dict[str, Any]:
        opset = self._opset(case)
        return ({"opset_version": opset} if opset else {}) | ({} if self.optimize else {"optimize": False})

    def _symbolic(self, case: Case) -> list[list[int]]:
        """Each input's symbolic dimensions. An example's size of 0 or 1 would be taken for granted, so it stays."""
        fixed = single_nodes.fixed_dimensions(case)

        def is_symbolic(index: int, dim: int, size: int) -> bool:
            return self.dynamic and size > 1 and case.is_dynamic(index, dim) and (index, dim) not in fixed

        return [
            [dim for dim, size in enumerate(item.sizes) if is_symbolic(index, dim, size)]
            for index, item in enumerate(case.steps[0].inputs)
        ]

    def _ties(self, case: Case) -> list[tuple[Place, Place]]:
        """Pairs of dimensions that are to share a symbol. Unlike a named `Dim`, this lets the trace narrow it."""
        symbolic, inputs = self._symbolic(case), case.steps[0].inputs
        first: dict[tuple[str, int], Place] = {}
        ties = []
        for named in case.dimensions:
            place, key = (named.index, named.dim), (named.name, inputs[named.index].sizes[named.dim])
            if named.dim in symbolic[named.index] and first.setdefault(key, place) != place:
                ties.append((first[key], place))
        return ties

    def _function(self, case: Case) -> Callable[..., list[Any]]:
        forms, ties = single_nodes.of(case, self.opset), self._ties(case)

        def find(target: str | Function) -> Callable[..., Any]:
            return forms[target].function if isinstance(target, str) and target in forms else operators.callee(target)

        function = source.function([case], "cpu", find)

        def flat(*arguments: torch.Tensor) -> list[Any]:
            for (index, dim), (other, its_dim) in ties:
                private.assume(arguments[index].shape[dim] == arguments[other].shape[its_dim])
            leaves = [leaf for leaf in tensors.flatten(function(*arguments)[0]) if leaf is not None]
            if any(type(leaf) in (bool, int, float) for leaf in leaves):
                raise NotImplementedError("the exporter drops a result that is a Python constant")
            return leaves

        return flat

    def _module(self, case: Case, example: Sequence[torch.Tensor]) -> torch.nn.Module:
        """A module that holds the case's weights. It takes them too, unread, so that every model is fed alike."""
        function, weights = self._function(case), {index: f"weight{index}" for index in case.context.constants}

        class Model(torch.nn.Module):
            """The case as a module, which is all that the exporter takes."""

            def forward(self, *arguments: torch.Tensor) -> Any:
                return function(*(getattr(self, weights[i]) if i in weights else x for i, x in enumerate(arguments)))

        model = Model().eval()
        for index, name in weights.items():
            if index in case.context.parameters:
                model.register_parameter(name, torch.nn.Parameter(example[index].clone(), requires_grad=False))
            else:
                model.register_buffer(name, example[index].clone())
        # A user's module must be a child, or its weights are traced as constants of unknown origin.
        for index, call in enumerate(case.calls):
            if isinstance(callee := operators.callee(call.target), torch.nn.Module):
                model.add_module(f"module{index}", callee)
        return model


def declines(error: BaseException) -> bool:
    kinds: tuple[type[Exception], ...] = (NotImplementedError, *internals.untraceable(), private.no_translation())
    return any(isinstance(cause, kinds) or _LIMIT.search(text_of(cause)) for cause in causes(error))


def _is_aten(case: Case) -> bool:
    return all(isinstance(c.target, str) and c.target.startswith(("aten.", "difftest.")) for c in case.calls)


def _refuse(job: Job) -> None:
    if any(map(custom_operators.is_custom, job.case.ops)):
        raise NotImplementedError("the exporter has no translation for difftest's custom operators")
    if job.case.steps[0].scalars:
        raise NotImplementedError("an ONNX model takes no Python scalars")
    if any(dtype.is_complex for dtype in (*job.result_dtypes, *(item.dtype for item in job.case.inputs))):
        raise NotImplementedError("the exporter gives complex tensors as pairs of reals")
