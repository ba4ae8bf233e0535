"""Exports many cases in one trace, and then translates each on its own.

Tracing has a large fixed cost, but one node that cannot be translated would fail the whole export. So the
exporter's stages are run by hand, and the graph is cut apart between them. Its private APIs are all here;
findings are always confirmed through `torch.onnx.export`.
"""

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch


def preload() -> None:
    """Import the exporter once, rather than in each forked sandbox."""
    import torch._dynamo
    import torch.onnx._internal.exporter._core  # noqa: F401


def no_translation() -> type[Exception]:
    """The error with which the exporter says that it lacks an operator."""
    from torch.onnx._internal.exporter._errors import DispatchError

    return DispatchError


def to_runtime(tensor: torch.Tensor) -> Any:
    from torch.onnx._internal.exporter._onnx_program import _to_ort_value

    return _to_ort_value(tensor)


def from_runtime(value: Any) -> torch.Tensor:
    from torch.onnx._internal.exporter._onnx_program import _from_ort_value

    return _from_ort_value(value)


@functools.cache
def works() -> bool:
    """Whether this torch's exporter has the stages as they are used here. If not, cases are exported alone."""

    class Probe(torch.nn.Module):
        def forward(self, *arguments: torch.Tensor) -> Any:
            return [[argument + 1] for argument in arguments]

    try:
        Batch(Probe(), [(torch.ones(2),), (torch.ones(3),)], None).model(1, optimize=True)
    except (AttributeError, ImportError, TypeError):
        return False
    return True


@functools.cache
def _registry(opset: int) -> tuple[Any, Any]:
    from torch.onnx._internal.exporter import _decomp, _registration

    registry = _registration.ONNXRegistry.from_torchlib(opset_version=opset)
    implemented = set(_decomp.get_onnx_implemented_overloads(registry))
    return registry, _decomp.create_onnx_friendly_decomposition_table(implemented)


class Batch:
    """`module` takes all the examples' tensors in a row, and returns a list of results for each example."""

    def __init__(self, module: torch.nn.Module, examples: Sequence[Sequence[torch.Tensor]], opset: int | None) -> None:
        from torch.onnx import _constants as public
        from torch.onnx._internal.exporter import _constants, _flags

        self._opset = opset or public.ONNX_DEFAULT_OPSET
        self._registry, table = _registry(max(self._opset, _constants.TORCHLIB_OPSET))

        def trace() -> Any:
            flat = tuple(tensor for example in examples for tensor in example)
            return torch.export.export(module, flat, strict=False).run_decompositions(dict(table))

        self._program = _flags.set_onnx_exporting_flag(trace)()
        signature, graph = self._program.graph_signature, self._program.graph
        self._nodes = {node.name: node for node in graph.nodes}
        inputs = iter([spec for spec in signature.input_specs if spec.kind.name == "USER_INPUT"])
        outputs = [spec for spec in signature.output_specs if spec.kind.name == "USER_OUTPUT"]
        self._inputs = [[next(inputs) for _ in example] for example in examples]
        self._outputs = self._program.call_spec.out_spec.unflatten(outputs)

    def model(self, slot: int, optimize: bool) -> Any:
        """The `onnx.ModelProto` of one example."""
        from onnxscript import version_converter
        from torch.onnx._internal.exporter import _core, _fx_passes

        part = self._cut(slot)
        _fx_passes.insert_type_promotion_nodes(part.graph_module)
        program = _core._exported_program_to_onnx_program(part, registry=self._registry)  # type: ignore[arg-type]
        if program.model.opset_imports.get("") != self._opset:
            version_converter.convert_version(program.model, self._opset, fallback=True)
        if optimize:
            program.optimize()
        return program.model_proto

    def _cut(self, slot: int) -> SimpleNamespace:
        """One example's part of the program, with as much of `ExportedProgram` as translation reads."""
        whole = self._program.graph_signature
        if any(not spec.arg.name for spec in self._outputs[slot]):
            raise NotImplementedError("the exporter drops a result that is a Python constant")
        ends = [self._nodes[spec.arg.name] for spec in self._outputs[slot]]
        needed = {self._nodes[spec.arg.name] for spec in self._inputs[slot]}
        stack = list(ends)
        while stack:
            if (node := stack.pop()) not in needed:
                needed.add(node)
                stack += node.all_input_nodes
        graph, copies = torch.fx.Graph(), dict[torch.fx.Node, torch.fx.Node]()
        for node in self._nodes.values():
            if node in needed:
                copies[node] = graph.node_copy(node, copies.__getitem__)
                copies[node].name = node.name
        graph.output(tuple(copies[node] for node in ends))
        names = {node.name for node in needed}
        constants = {k: v for k, v in whole.inputs_to_lifted_tensor_constants.items() if k in names}
        return SimpleNamespace(
            graph_module=torch.fx.GraphModule(self._program.graph_module, graph),
            graph_signature=SimpleNamespace(
                input_specs=[spec for spec in whole.input_specs if spec.arg.name in names],
                output_specs=self._outputs[slot],
                inputs_to_parameters={},
                inputs_to_buffers={},
                inputs_to_lifted_tensor_constants=constants,
            ),
            range_constraints={},
            named_parameters=tuple,
            named_buffers=tuple,
            constants={name: self._program.constants[name] for name in constants.values()},
        )
