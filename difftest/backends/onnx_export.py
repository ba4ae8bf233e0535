"""From cases to ONNX models, for every backend that runs them."""

import contextlib
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from difftest.backends import onnx_forms, onnx_private
from difftest.backends.base import Job, causes
from difftest.backends.onnx_guards import Guards
from difftest.core import internals, source, tensors
from difftest.core.case import Call, Case, Function
from difftest.semantics import operators

PACKAGES = ("onnx", "onnxscript")
OPTIMISER, TRANSLATION = "the exporter's optimiser", "the exporter's translation"
# With symbolic sizes, the exporter swaps these for loops before it traces.
_RECURRENT = ("lstm", "gru")
_SHORT_CUT = threading.Event()  # set once this process has taken it
Place = tuple[int, int]  # an input, and one of its dimensions

# Some translations state a limit through `assert`.
_LIMIT = re.compile(r"\bonly\b.{,60}\b(is|are) supported")


@dataclass(frozen=True, slots=True)
class Exported:
    model: Any  # an `onnx.ModelProto`
    guards: Guards | None = None

    def guarded(self, run: Callable[..., Any]) -> Callable[..., Any]:
        return self.guards.around(run) if self.guards else run


@dataclass(frozen=True, slots=True)
class Exporter:
    opset: int | None = None
    optimize: bool = True
    dynamic: bool = False

    def many(self, jobs: Sequence[Job]) -> list[Exported | Exception]:
        """By the short cut where it applies. A case that cannot be exported spoils no other."""
        traced: dict[int, torch.fx.GraphModule | Exception] = {}
        quick = [slot for slot, job in enumerate(jobs) if self._is_plain(job.case) and onnx_private.works()]
        for opset in {self._opset(jobs[slot].case) for slot in quick}:
            _SHORT_CUT.set()
            with onnx_private.tracing(opset) as trace:
                for slot in (slot for slot in quick if self._opset(jobs[slot].case) == opset):
                    case = jobs[slot].case
                    try:
                        _refuse(jobs[slot])
                        traced[slot] = trace(self._function(case), case.steps[0].inputs, self._symbolic(case))
                    except Exception as error:
                        traced[slot] = error
        return [self._finish(job, traced.get(slot)) for slot, job in enumerate(jobs)]

    def model(self, job: Job) -> Any:
        (exported,) = self.many([job])
        if isinstance(exported, Exception):
            raise exported
        return exported.model

    def _finish(self, job: Job, traced: torch.fx.GraphModule | Exception | None) -> Exported | Exception:
        if isinstance(traced, Exception) and declines(traced):
            return traced
        try:
            if traced is None or isinstance(traced, Exception):  # the exporter has a second way to trace
                return self.one(job)
            names = [node.name for node in traced.graph.find_nodes(op="placeholder")]
            model = onnx_private.translate(traced, self._opset(job.case), self.optimize)
            return self._exported(model, traced.graph, names)
        except Exception as error:
            return error

    def one(self, job: Job) -> Exported:
        """Through `torch.onnx.export`."""
        _refuse(job)
        case, keywords = job.case, self._keywords(job.case)
        if any(symbolic := self._symbolic(case)):
            keywords["dynamic_shapes"] = (tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in symbolic),)
        example = tuple(tensors.snapshot(tensor) for tensor in job.example())
        with self.lent_tables(case):
            program: Any = torch.onnx.export(self._module(case), example, verbose=False, **keywords)
        traced = program.exported_program
        return self._exported(program.model_proto, traced.graph, traced.graph_signature.user_inputs)

    def lent_tables(self, case: Case) -> contextlib.AbstractContextManager[None]:
        """In here, `torch.onnx.export` of this case has the short cut's tables, once there are any."""
        # A user's code may bring operators that the tables have not seen.
        remember = _SHORT_CUT.is_set() and _is_aten(case)
        return onnx_private.remembered_tables(self._opset(case)) if remember else contextlib.nullcontext()

    def script(self, case: Case) -> list[str]:
        """A reproducer's lines that bind `program` to the export of `fn`."""
        names, forms = source.parameter_names(case), onnx_forms.of(case, self.opset)
        keywords = "".join(f", {key}={value!r}" for key, value in self._keywords(case).items())
        if any(symbolic := self._symbolic(case)):
            shapes = repr(tuple(dict.fromkeys(dims, "AUTO") for dims in symbolic))
            keywords += f", dynamic_shapes={shapes.replace(repr('AUTO'), 'torch.export.Dim.AUTO')}"

        def spell(call: Call, arguments: list[str]) -> str:
            form = forms.get(str(call.target))
            return f"{form.function.__name__}({', '.join(arguments)})" if form else source.spell(call, arguments)

        lines = [f"# {remark}" for remark in onnx_forms.remarks(case)]
        lines += [line for form in forms.values() for line in (*source.copy_of(form.function), "")]
        lines += [*source.definition(case, "as_nodes", "cpu", spell), ""] if forms else []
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
        return _is_aten(case) and not any(
            operators.reshapes_in_place(op) or (self.dynamic and operators.stem(op) in _RECURRENT) for op in case.ops
        )

    def _exported(self, model: Any, graph: torch.fx.Graph, inputs: Sequence[str]) -> Exported:
        return Exported(model, Guards(graph, inputs) if self.dynamic else None)

    def _opset(self, case: Case) -> int | None:
        return self.opset or max((form.opset for form in onnx_forms.of(case, None).values()), default=0) or None

    def _keywords(self, case: Case) -> dict[str, Any]:
        opset = self._opset(case)
        return ({"opset_version": opset} if opset else {}) | ({} if self.optimize else {"optimize": False})

    def _symbolic(self, case: Case) -> list[list[int]]:
        """Each input's symbolic dimensions. An example's size of 0 or 1 would be taken for granted, so it stays."""
        fixed = onnx_forms.fixed_dimensions(case)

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
        pairs = [
            (first.setdefault((one.name, inputs[one.index].sizes[one.dim]), (one.index, one.dim)), (one.index, one.dim))
            for one in case.dimensions
            if one.dim in symbolic[one.index]
        ]
        return [(a, b) for a, b in pairs if a != b]

    def _function(self, case: Case) -> Callable[..., list[Any]]:
        forms, ties = onnx_forms.of(case, self.opset), self._ties(case)

        def find(target: str | Function) -> Callable[..., Any]:
            return forms[target].function if isinstance(target, str) and target in forms else operators.callee(target)

        function = source.function([case], "cpu", find)

        def flat(*arguments: torch.Tensor) -> list[Any]:
            for (index, dim), (other, its_dim) in ties:
                onnx_private.assume(arguments[index].shape[dim] == arguments[other].shape[its_dim])
            leaves = [leaf for leaf in tensors.flatten(function(*arguments)[0]) if leaf is not None]
            if any(type(leaf) in (bool, int, float) for leaf in leaves):
                raise NotImplementedError("the exporter drops a result that is a Python constant")
            return leaves

        return flat

    def _module(self, case: Case) -> torch.nn.Module:
        function = self._function(case)

        class Model(torch.nn.Module):
            def forward(self, *arguments: torch.Tensor) -> Any:
                return function(*arguments)

        model = Model().eval()
        # A user's module must be a child, or its weights are traced as constants of unknown origin.
        for index, call in enumerate(case.calls):
            if isinstance(callee := operators.callee(call.target), torch.nn.Module):
                model.add_module(f"module{index}", callee)
        return model


def prepare() -> None:
    """Import the exporter and build its tables once, rather than in each forked sandbox."""
    onnx_private.works()


def declines(error: BaseException) -> bool:
    kinds: tuple[type[Exception], ...] = (NotImplementedError, *internals.untraceable(), onnx_private.no_translation())
    return any(isinstance(cause, kinds) or _LIMIT.search(str(cause)) for cause in causes(error))


def _is_aten(case: Case) -> bool:
    return all(isinstance(c.target, str) and c.target.startswith(("aten.", "difftest.")) for c in case.calls)


def _refuse(job: Job) -> None:
    if job.case.steps[0].scalars:
        raise NotImplementedError("an ONNX model takes no Python scalars")
    if any(dtype.is_complex for dtype in (*job.result_dtypes, *(item.dtype for item in job.case.inputs))):
        raise NotImplementedError("the exporter gives complex tensors as pairs of reals")
