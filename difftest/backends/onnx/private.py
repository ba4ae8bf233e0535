"""The exporter's stages, run by hand. Every private API that the ONNX backends use is here.

`torch.onnx.export` rebuilds its tables for each call and then runs a function four times over. Here the tables are
built once and a case is traced once, with the same decompositions, type promotion, translation and optimiser.
tests/backends/onnx/test_onnx_export.py checks that both ways give the same models.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from difftest.core.case import Input

_log = logging.getLogger(__name__)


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


def assume(fact: Any) -> None:
    torch._check(fact)


def assumptions(graph: torch.fx.Graph) -> tuple[dict[str, tuple[Any, ...]], list[Any]]:
    """Each input's sizes by its name, and what the trace assumed of them, as SymPy expressions."""
    fakes = {node.name: node.meta["val"] for node in graph.find_nodes(op="placeholder")}
    shapes: dict[str, Any] = {name: fake.shape for name, fake in fakes.items() if isinstance(fake, torch.Tensor)}
    symbols = [size.node for shape in shapes.values() for size in shape if isinstance(size, torch.SymInt)]
    sizes = {name: tuple(n if isinstance(n, int) else n.node.expr for n in shape) for name, shape in shapes.items()}
    if not symbols:
        return sizes, []
    env: Any = symbols[0].shape_env
    facts = [guard.expr for guard in env.guards]
    facts += [check.expr for checks in env.deferred_runtime_asserts.values() for check in checks]
    for symbol, bounds in env.var_to_range.items():
        # Some assumptions are kept only as a narrower range.
        if bounds.lower.is_Integer:
            facts.append(symbol >= bounds.lower)
        if bounds.upper.is_Integer:
            facts.append(symbol <= bounds.upper)
    return sizes, [fact.xreplace(env.replacements) for fact in facts]


@functools.cache
def rewrite_rules() -> dict[str, list[Any]]:
    """The optimiser's rules by name. A rule without a name is called after the nodes that it matches."""
    from onnxscript import rewriter

    found: dict[str, list[Any]] = {}
    for rule in rewriter._DEFAULT_REWRITE_RULES:
        name = rule.name or " and ".join(sorted({node.op_type for node in rule._target_pattern}))
        found.setdefault(f"the rule for {name}", []).append(rule)
    return found


@contextlib.contextmanager
def applied_rules() -> Iterator[set[str]]:
    """The names, as in `rewrite_rules`, of the rules that rewrite something in here."""
    from onnxscript.rewriter import RewriteRule

    attempt, applied = RewriteRule.try_rewrite, set[str]()

    def watched(rule: Any, *arguments: Any, **keywords: Any) -> Any:
        if (replacement := attempt(rule, *arguments, **keywords)) is not None:
            applied.update(name for name, rules in rewrite_rules().items() if rule in rules)
        return replacement

    with mock.patch.object(RewriteRule, "try_rewrite", watched):
        yield applied


def optimised_without(model: Any, name: str) -> Any:
    from onnxscript import optimizer, rewriter

    kept = tuple(rule for rule in rewriter._DEFAULT_REWRITE_RULES if rule not in rewrite_rules().get(name, ()))
    with mock.patch.object(rewriter, "_DEFAULT_REWRITE_RULES", kept):
        return optimizer.optimize(model)


@functools.cache
def works() -> bool:
    """Whether this torch's exporter has the stages as they are used here. If not, cases are exported one by one."""
    probe = Input("x", torch.int32, (2, 3), (3, 1), 0, 0)
    try:
        with tracing(None) as trace:
            traced = trace(lambda x: [torch.ops.aten.relu_.default(x * 0.5).softmax(0)], [probe], [{0}])
        with remembered_tables():
            nodes = translate(traced, None, optimize=True, weights={}).graph.node
    except Exception as error:
        _log.info("cases are exported one by one, since this torch's exporter has changed: %r", error)
        return False
    return [node.op_type for node in nodes] == ["Cast", "Mul", "Relu", "Softmax"]


@dataclass(frozen=True, slots=True)
class _Tables:
    """What `torch.onnx.export` works out about ATen's operators on every call, kept for one opset."""

    registry: Any
    everything: dict[Any, Any]  # the decompositions, as the exporter hands them to `run_decompositions`
    decompositions: dict[Any, Any]  # those that the tracer applies
    kernels: dict[Any, dict[Any, Any]]  # what composite operators dispatch to meanwhile
    fake_rules: dict[Any, Any]
    promotion: Any


def _opsets(opset: int | None) -> tuple[int, int]:
    """The opset that was asked for, and the opset that the exporter translates to before it converts."""
    from torch.onnx import _constants as public
    from torch.onnx._internal.exporter import _constants

    opset = opset or public.ONNX_DEFAULT_OPSET
    return opset, max(opset, _constants.TORCHLIB_OPSET)


@functools.cache
def _tables(opset: int) -> _Tables:
    from torch._subclasses.fake_impls import op_implementations_dict
    from torch.export import exported_program
    from torch.onnx._internal.exporter import _decomp, _registration
    from torch.onnx._internal.fx.passes.type_promotion import TypePromotionTable

    # It warns of each operator of torchvision's that it skips, none of which is drawn.
    with mock.patch.object(logging.getLogger(_registration.__name__), "disabled", True):
        registry = _registration.ONNXRegistry.from_torchlib(opset_version=opset)
    implemented = set(_decomp.get_onnx_implemented_overloads(registry))
    everything: dict[Any, Any] = _decomp.create_onnx_friendly_decomposition_table(implemented)
    composite, rest = exported_program._split_decomp_table_to_cia_and_python_decomp(dict(everything))
    with exported_program._override_composite_implicit_decomp(composite):
        kernels = {op: dict(op.py_kernels) for op in composite}
        rules = {op: op_implementations_dict[op] for op in composite if op in op_implementations_dict}
    return _Tables(registry, everything, rest, kernels, rules, TypePromotionTable())


@functools.cache
def _composite_operators() -> frozenset[Any]:
    from torch._export import utils

    return frozenset(utils._collect_all_valid_cia_ops())


@contextlib.contextmanager
def remembered_tables(opset: int | None = None) -> Iterator[None]:
    """Spares `torch.onnx.export` the second that it takes to list ATen's operators again, and changes nothing else."""
    from torch.export import exported_program
    from torch.onnx._internal.exporter import _decomp, _registration

    tables, composite = _tables(_opsets(opset)[1]), _composite_operators()
    with (
        mock.patch.object(_registration.ONNXRegistry, "from_torchlib", lambda *_, **__: tables.registry),
        mock.patch.object(_decomp, "create_onnx_friendly_decomposition_table", lambda _: dict(tables.everything)),
        mock.patch.object(exported_program, "_collect_all_valid_cia_ops", lambda: composite),
        mock.patch.object(
            exported_program, "_override_composite_implicit_decomp", lambda _: _composites_as_exported(tables)
        ),
    ):
        yield


@contextlib.contextmanager
def _composites_as_exported(tables: _Tables) -> Iterator[None]:
    """What `_override_composite_implicit_decomp` does, from the record of one time that it ran."""
    from torch._subclasses.fake_impls import op_implementations_dict

    def install(kernels: dict[Any, dict[Any, Any]]) -> None:
        for op, table in kernels.items():
            op.py_kernels.clear()
            op.py_kernels.update(table)
            op._dispatch_cache.clear()

    usual = {op: dict(op.py_kernels) for op in tables.kernels}
    install(tables.kernels)
    try:
        with mock.patch.dict(op_implementations_dict, tables.fake_rules):
            yield
    finally:
        install(usual)


Trace = Callable[[Callable[..., Sequence[Any]], Sequence[Input], Sequence[Collection[int]]], torch.fx.GraphModule]


@contextlib.contextmanager
def tracing(opset: int | None) -> Iterator[Trace]:
    """Gives `trace(function, inputs, each input's symbolic dimensions)`. No real tensor may be used meanwhile."""
    from torch._export.utils import _compiling_state_context
    from torch.export._trace import _ignore_backend_decomps
    from torch.fx._lazy_graph_module import _use_lazy_graph_module
    from torch.onnx._internal.exporter import _flags

    tables = _tables(_opsets(opset)[1])
    with (
        _composites_as_exported(tables),
        _ignore_backend_decomps(),
        _compiling_state_context(),
        _size_oblivious(),
        _use_lazy_graph_module(True),  # nothing calls the graph, so it needs no Python code
        torch.no_grad(),
    ):
        yield _flags.set_onnx_exporting_flag(functools.partial(_trace, tables.decompositions))


def _size_oblivious() -> Any:
    from torch.fx.experimental import _config

    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def _trace(
    decompositions: dict[Any, Any],
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Input],
    symbolic: Sequence[Collection[int]],
) -> torch.fx.GraphModule:
    from torch._dispatch.python import enable_python_dispatcher
    from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
    from torch._functorch._aot_autograd.functional_utils import from_fun, to_fun
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch._subclasses.functional_tensor import FunctionalTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import ShapeEnv
    from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts

    def functional(*arguments: torch.Tensor) -> list[Any]:
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)):
            wrapped = [to_fun(argument) for argument in arguments]
            with _NonStrictTorchFunctionHandler():
                results = function(*wrapped)
        return [from_fun(result) for result in results]

    # Each case has symbols of its own, so that one's guards bind no other.
    env = ShapeEnv(prefer_deferred_runtime_asserts_over_guards=True)
    mode = FakeTensorMode(shape_env=env, allow_non_fake_inputs=True, export=True)
    mode.cache_enabled = any(symbolic)  # static sizes hardly ever come again, and the cache would keep them all
    fakes = [_fake(mode, index, item, dims) for index, (item, dims) in enumerate(zip(inputs, symbolic, strict=True))]
    with mode:
        with enable_python_dispatcher(), FunctionalTensorMode(_allow_token_discovery=True):
            traced: torch.fx.GraphModule = make_fx(functional, decomposition_table=decompositions)(*fakes)
        traced.graph.eliminate_dead_code()
        if env.var_to_range:
            insert_deferred_runtime_asserts(traced, env, "case", export=True)
    if any(traced.children()):
        raise RuntimeError("the short cut does not cover a graph with subgraphs")
    return traced


def _fake(mode: Any, index: int, item: Input, dims: Collection[int]) -> Any:
    from torch._dynamo.source import LocalSource
    from torch._subclasses.fake_tensor import FakeTensor
    from torch.fx.experimental.symbolic_shapes import DimDynamic, StatelessSymbolicContext

    if not dims:
        return FakeTensor(mode, torch.empty(item.sizes, dtype=item.dtype, device="meta"), torch.device("cpu"))
    kinds = [DimDynamic.DYNAMIC if dim in dims else DimDynamic.STATIC for dim in range(len(item.sizes))]
    context: Any = StatelessSymbolicContext(dynamic_sizes=kinds)
    real = torch.empty(item.sizes, dtype=item.dtype)
    return mode.from_tensor(real, source=LocalSource(f"input{index}"), symbolic_context=context)


def translate(traced: torch.fx.GraphModule, opset: int | None, optimize: bool, weights: dict[int, torch.Tensor]) -> Any:
    """The `onnx.ModelProto` of what `tracing` gave. It has `weights` as constants, and leaves those inputs unread."""
    from torch.fx._lazy_graph_module import _use_lazy_graph_module
    from torch.onnx._internal._lazy_import import onnxscript_apis  # type: ignore[attr-defined]
    from torch.onnx._internal.exporter import _core, _flags, _fx_passes

    wanted, native = _opsets(opset)

    @_flags.set_onnx_exporting_flag
    def stages() -> Any:
        # As in the exporter, the outputs are named before type promotion, which may put a cast after one.
        program = _as_program(traced)
        with _size_oblivious(), _use_lazy_graph_module(True):
            _promote_types(traced, _tables(native).promotion)
            _fx_passes.remove_assertion_nodes(traced)
        for node in traced.graph.nodes:
            node.meta["nn_module_stack"] = {"": ("", "case")}  # it only names the nodes, but its absence is logged
        return _core._exported_program_to_onnx_program(program, registry=_tables(native).registry)

    program = stages()
    _hold(program.model.graph, weights)
    program.model = onnxscript_apis.convert_version(program.model, wanted)
    if optimize:
        program.optimize()
    return program.model_proto


def _hold(graph: Any, weights: dict[int, torch.Tensor]) -> None:
    import onnx_ir
    from torch.onnx._internal.exporter._core import TorchTensor

    for index, tensor in weights.items():
        given, name = graph.inputs[index], f"weight{index}"
        held = onnx_ir.Value(name=name, type=given.type, shape=given.shape, const_value=TorchTensor(tensor, name))
        onnx_ir.convenience.replace_all_uses_with(given, held)
        graph.register_initializer(held)


def _promote_types(traced: torch.fx.GraphModule, rules: Any) -> None:
    """The exporter's pass, on the fake results that the trace left rather than on another run of the graph."""
    from torch._dispatch.python import enable_python_dispatcher
    from torch._guards import detect_fake_mode
    from torch.onnx._internal.fx.passes import type_promotion

    found = ((node, type_promotion.get_type_promotion_rule(node, rules)) for node in traced.graph.nodes)
    ruled = [(node, rule) for node, rule in found if rule]
    if not ruled:
        return
    interpreter = type_promotion._TypePromotionInterpreter(traced, rules)
    interpreter.env = {node: node.meta.get("val") for node in traced.graph.nodes}
    with detect_fake_mode(list(interpreter.env.values())) or contextlib.nullcontext(), enable_python_dispatcher():
        for node, rule in ruled:
            interpreter._maybe_promote_node(node, rule)


def _as_program(traced: torch.fx.GraphModule) -> Any:
    """As much of an `ExportedProgram` as translation reads."""
    from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec, TensorArgument

    graph, constants = traced.graph, dict[str, torch.Tensor]()
    given = graph.find_nodes(op="placeholder")
    inputs = [InputSpec(InputKind.USER_INPUT, TensorArgument(node.name), None) for node in given]
    for node in graph.find_nodes(op="get_attr"):
        with graph.inserting_before(node):
            lifted = graph.placeholder(f"constant{len(constants)}")
        lifted.meta, constants[lifted.name] = node.meta, getattr(traced, str(node.target))
        node.replace_all_uses_with(lifted)
        graph.erase_node(node)
        inputs.append(InputSpec(InputKind.CONSTANT_TENSOR, TensorArgument(lifted.name), lifted.name))
    results: Any = graph.find_nodes(op="output")[0].args[0]
    return SimpleNamespace(
        graph_module=traced,
        graph_signature=SimpleNamespace(
            input_specs=inputs,
            output_specs=[OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None) for node in results],
            inputs_to_parameters={},
            inputs_to_buffers={},
            inputs_to_lifted_tensor_constants={name: name for name in constants},
        ),
        range_constraints={},
        named_parameters=tuple,
        named_buffers=tuple,
        constants=constants,
    )
