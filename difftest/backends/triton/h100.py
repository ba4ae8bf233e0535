"""A backend for `torch.compile` that gets the code which Inductor writes for an H100, and runs it on CPU tensors.

Dynamo and AOTAutograd see the CPU tensors. Each graph that they hand to Inductor is moved to fake CUDA tensors, so its
passes, lowerings, scheduler and code generator take their GPU branches. The wrapper that comes out is moved back.
"""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from difftest.backends.errors import causes
from difftest.backends.triton.faults import CannotInterpret
from difftest.backends.triton.ttir import cannot
from difftest.core.runtime import internals, tensors
from difftest.core.runtime.children import logged

# An option beside Inductor's own: whether to try the block sizes that only coordinate descent tuning would reach.
OTHER_BLOCKS = "other_block_sizes"
_CUDA = torch.device("cuda", 0)
_H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    warp_size=32,
    total_memory=80 << 30,
    L2_cache_size=50 << 20,
)
# Nothing may be cached, timed on a device, or compiled in another process.
_SETTINGS = {
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "autotune_local_cache": False,
    "compile_threads": 1,
    "triton.cudagraphs": False,
    "triton.autotune_at_compile_time": False,
    "benchmark_harness": False,
}
_TO_CPU = {
    r"torch\.cuda\._DeviceGuard\(0\)": "__import__('contextlib').nullcontext()",
    r"torch\.cuda\.set_device\(0\)|\bget_raw_stream\(0\)": "None",
    r"(?<!\.)\bempty_strided_cuda\(": "empty_strided_cpu(",
    r"device\(type='cuda', index=0\)|(?<=device=)'cuda(:0)?'": "torch.device('cpu')",
}


def inductor_for_h100(graph: Any, inputs: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    from torch._inductor import compile_fx, decomposition

    # Small matrix products are turned into loops for a CPU only.
    products = (torch.ops.aten.mm, torch.ops.aten.bmm, torch.ops.aten.addmm)
    usual = decomposition.select_decomp_table().items()
    table = {op: formula for op, formula in usual if getattr(op, "overloadpacket", op) not in products}
    _refuse_mixed_norms(graph, table)
    settings = {**(options or {}), **_SETTINGS}
    inner = functools.partial(_compile, other_blocks=settings.pop(OTHER_BLOCKS, True))
    # Fused attention would be the CPU's own kernel, whose bugs are not a GPU's.
    with torch._functorch.config.patch(enable_autograd_cache=False), sdpa_kernel(SDPBackend.MATH):
        return compile_fx.compile_fx(graph, inputs, inner, settings, table)


def _refuse_mixed_norms(module: Any, decomposed: Collection[Any]) -> None:
    """CUDA takes other mixtures of dtypes in a norm than the CPU does, and saves its statistics in other dtypes."""
    for node in module.graph.nodes:
        given = tensors.among([other.meta.get("example_value") for other in node.all_input_nodes])
        mixed = len({tensor.dtype for tensor in given if tensor.is_floating_point()}) > 1
        if mixed and node.target in decomposed and len(tensors.among(node.meta.get("example_value"))) > 1:
            raise NotImplementedError(f"{node.target} takes and gives other dtypes on CUDA than on the CPU")


def _compile(graph: Any, inputs: Sequence[Any], *, other_blocks: bool, **keywords: Any) -> Any:
    """Compiles a forward or a backward."""
    from torch._inductor import compile_fx, exc

    mode = torch._guards.detect_fake_mode(inputs)
    if mode is None:
        raise cannot("a graph that was not traced")
    constants = _lift_constants(graph, mode)
    on_cpu = _calls(graph)
    with _pretending(other_blocks):
        fakes = _move_to_cuda(graph, [*inputs, *map(mode.from_tensor, constants)], mode)
        on_cuda = _calls(graph)
        try:
            compiled: Any = compile_fx.compile_fx_inner(graph, fakes, **keywords)
        except Exception as error:
            if isinstance(hidden := [*causes(error)][-1].__context__, CannotInterpret):  # a lowering hides its cause
                raise hidden from None
            # Inductor need not lower a call that it would never have met, had the graph been traced on a GPU.
            if any(isinstance(link, exc.LoweringException) for link in causes(error)):
                for here, there in zip(on_cpu, on_cuda, strict=True):
                    if _decomposes(*there, mode) and not _decomposes(*here, mode):
                        raise NotImplementedError(f"Inductor decomposes {here[0]} for a GPU only") from None
            raise
    if constants:
        call = compiled.current_callable
        compiled.current_callable = lambda arguments: call([*arguments, *constants])
    return compiled


def _calls(module: Any) -> list[tuple[Any, Any, Any]]:
    """Each call of a graph, with fake tensors for arguments."""
    nodes = (node for node in module.graph.nodes if node.op == "call_function")
    return [(node.target, *torch.fx.map_arg((node.args, node.kwargs), lambda n: n.meta.get("val"))) for node in nodes]


def _decomposes(op: Any, args: Any, kwargs: Any, mode: Any) -> bool:
    from torch._inductor import decomposition

    formula = decomposition.select_decomp_table().get(op)
    with mode, logged(Exception):
        return formula is not None and formula(*args, **kwargs) is not NotImplemented
    return False


def _lift_constants(module: Any, mode: Any) -> list[torch.Tensor]:
    """Makes constant tensors the last inputs. They hold real data, which cannot be on a GPU that is not there."""
    graph, constants = module.graph, list[torch.Tensor]()
    for node in graph.find_nodes(op="get_attr"):
        value = functools.reduce(getattr, node.target.split("."), module)
        if not isinstance(value, torch.Tensor):
            raise cannot("a graph with subgraphs")
        with graph.inserting_before(next(other for other in graph.nodes if other.op != "placeholder")):
            lifted = graph.placeholder(f"constant{len(constants)}")
        lifted.meta["val"] = mode.from_tensor(value, static_shapes=True)
        node.replace_all_uses_with(lifted)
        graph.erase_node(node)
        constants.append(value)
    return constants


def _move_to_cuda(module: Any, inputs: Sequence[Any], mode: Any) -> list[Any]:
    """Rewrites a graph for CUDA, and gives its inputs there."""
    from torch._inductor import compile_fx

    def moved(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            with mode:
                leaf = (leaf if hasattr(leaf, "fake_device") else mode.from_tensor(leaf)).detach()
            leaf.fake_device = _CUDA
        return _CUDA if isinstance(leaf, torch.device) else leaf

    def results() -> list[object]:
        leaves = internals.tree_leaves([node.meta.get("val") for node in module.graph.nodes if node.op != "output"])
        found = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        return [(leaf.dtype, [size for size in leaf.shape if isinstance(size, int)]) for leaf in found]

    for node in module.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), moved)
        if "val" in node.meta:
            node.meta["val"] = internals.tree_map(moved, node.meta["val"])
    module.recompile()
    fakes, before = [moved(item) for item in inputs], results()
    try:
        with torch.no_grad():
            compile_fx.fake_tensor_prop(module, fakes)
    except Exception as error:
        raise NotImplementedError("CUDA does not take these calls") from error
    if results() != before:
        raise NotImplementedError("these calls give other dtypes or sizes on CUDA than on the CPU")
    return fakes


@contextlib.contextmanager
def _pretending(other_blocks: bool) -> Iterator[None]:
    """In here there seems to be an H100, until something tries to use it."""
    from torch._dynamo.device_interface import CudaInterface
    from torch._inductor import async_compile, graph, scheduler
    from torch._inductor.runtime import triton_helpers
    from torch.utils import _triton

    from difftest.backends.triton.generated import Generated

    def refuse() -> None:
        raise cannot("what Inductor does on the GPU itself while it compiles")

    def write_for_cpu(self: Any, write: Any = graph.GraphLowering.codegen) -> Any:
        written = write(self)
        written[0].value = _wrapper_for_cpu(written[0].value)
        return written

    patches = [
        (torch.cuda, "_lazy_init", refuse),
        (torch.cuda, "is_available", lambda: False),  # also where there is a GPU, so that every machine does the same
        (torch.cuda, "current_device", lambda: 0),
        (torch.cuda, "get_device_properties", lambda device=None: _H100),
        (CudaInterface, "get_device_properties", staticmethod(lambda device=None: _H100)),
        (CudaInterface, "is_bf16_supported", staticmethod(lambda including_emulation=False: True)),
        (scheduler, "has_triton", lambda *_, **__: True),
        (_triton, "triton_hash_with_backend", lambda: "interpreted"),
        (triton_helpers, "set_driver_to_gpu", lambda: None),
        (graph.GraphLowering, "codegen", write_for_cpu),
        (async_compile.AsyncCompile, "triton", lambda _, name, text, **__: Generated(name, text, other_blocks)),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, value in patches:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


def _wrapper_for_cpu(text: str) -> str:
    for pattern, replacement in _TO_CPU.items():
        text = re.sub(pattern, replacement, text)
    # What ATen returns is asserted to be laid out as it would be on CUDA.
    text = re.sub(r"assert_(?:size_stride|tensor_metadata)\((buf\d+), ", r"\1 = as_on_cuda(\1, ", text)
    return f"{text}\nfrom {__name__} import as_on_cuda\n"


def as_on_cuda(result: torch.Tensor, sizes: Sequence[int], strides: Sequence[int], *rest: object) -> torch.Tensor:
    """The result of one of ATen's CPU kernels, with the strides that Inductor expects of the CUDA kernel."""
    if result.shape != tuple(sizes) or any(isinstance(item, torch.dtype) and item != result.dtype for item in rest):
        raise NotImplementedError("ATen's result has another shape or dtype on the CPU than Inductor expects on CUDA")
    steps = zip(sizes, strides, result.stride(), strict=True)
    if not result.numel() or all(size == 1 or theirs == ours for size, theirs, ours in steps):
        return result
    laid_out = torch.empty_strided(sizes, strides, dtype=result.dtype)
    tensors.write(laid_out, result)
    return laid_out
