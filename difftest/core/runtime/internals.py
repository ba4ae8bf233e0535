"""Every private torch API that difftest needs outside a backend, so that an upgrade has one place to mend."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from difftest.core.text import literals

__all__ = ["DispatchMode", "OpOverload", "OpOverloadPacket", "tree_leaves", "tree_map"]


class DispatchMode(TorchDispatchMode):
    """The base class of difftest's dispatch modes, which see each operator that eager runs."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The default imports Dynamo, which takes seconds. Our modes never run under torch.compile.
        return False


@dataclass(frozen=True, slots=True)
class Parameter:
    """One argument of an operator's schema."""

    name: str
    type: str  # as the schema spells it, such as "Optional[Tensor]", "List[int]" or "number"
    required: bool
    default: Any
    keyword_only: bool
    written: bool  # marked as mutated; only a hint, since some operators write without the mark


@functools.cache
def parameters(op: OpOverload) -> tuple[Parameter, ...]:
    return _parameters(op._schema)


def parse_parameters(schema: str) -> tuple[Parameter, ...]:
    """The parameters in a schema's text. The operator need not be registered."""
    return _parameters(torch._C.parse_schema(schema))


def _parameters(schema: Any) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            name=argument.name,
            type=str(argument.real_type).replace("SymInt", "int"),
            required=not argument.has_default_value(),
            default=literals.map_leaves(lambda leaf: leaf, argument.default_value),  # lists become tuples
            keyword_only=argument.kwarg_only,
            written=argument.alias_info is not None and argument.alias_info.is_write,
        )
        for argument in schema.arguments
    )


@functools.cache
def is_composite(op: OpOverload) -> bool:
    """Whether torch runs it as a sequence of other operators, so that a dispatch mode never sees it."""
    return bool(torch._C._dispatch_has_kernel(op.name())) and op.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )


@functools.cache
def runs_on_cpu(op: OpOverload) -> bool:
    return bool(torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"))


def operator_names() -> list[str]:
    """Every operator registered in this process, as `str(op)` prints it."""
    names = (name.replace("::", ".") for name in torch._C._dispatch_get_all_op_names())
    return [name if name.count(".") == 2 else f"{name}.default" for name in names]


def decomposition(op: OpOverload) -> Callable[..., Any] | None:
    """PyTorch's own formula for an operator, if it has one."""
    from torch._decomp import decomposition_table

    return decomposition_table.get(op)


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for two live tensors exactly when they share a storage, an empty one included."""
    return int(tensor.untyped_storage()._cdata)


def is_implicit_zero(tensor: torch.Tensor) -> bool:
    """Autograd gives some gradients as zeros that have no storage to read."""
    return bool(tensor._is_zerotensor())


def in_custom_forward() -> bool:
    """Whether the `forward` of an `autograd.Function` is running. Unlike `no_grad`, it stops forward mode too."""
    return not torch._C._is_fwd_grad_enabled()


def with_elements(op: OpOverload) -> OpOverload:
    """The operator itself, or for the one that makes implicit zeros, one that makes real ones."""
    return torch.ops.aten.zeros.default if op is torch.ops.aten._efficientzerotensor.default else op


def returns_tensors(op: OpOverload) -> bool:
    return any("Tensor" in str(result.type) for result in op._schema.returns)


def below_autograd() -> Any:
    """A context in which a dispatch mode sees composite operators whole."""
    return torch._C._AutoDispatchBelowAutograd()


def outside_modes() -> Any:
    """A context in which no dispatch mode sees anything."""
    return torch.utils._python_dispatch._disable_current_modes()


def run_parts(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """Runs a composite operator as its sequence of others. `NotImplemented` if it has a kernel of its own."""
    if not is_composite(op) or op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU):
        return NotImplemented
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def run_kernel(op: OpOverload, device: torch.device, args: Any, kwargs: Any) -> Any:
    """Runs an operator's kernel for a device, past any dispatch mode. A mode still sees what the kernel calls."""
    key = getattr(torch._C.DispatchKey, torch._C._dispatch_key_for_device(device.type))
    return op.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)


def takes_functions(op: object) -> bool:
    """Whether it is a higher-order operator, such as the one behind `flex_attention`."""
    return isinstance(op, torch._ops.HigherOrderOperator)


def run_unfused(op: Any, args: Any, kwargs: Any) -> Any:
    """Runs eager's kernel for `flex_attention`, which is Python that calls plain operators. Others refuse a mode."""
    if op.name() != "flex_attention":
        raise NotImplementedError(f"the steps of the higher-order operator {op.name()} cannot be recorded")
    return op.py_kernels[torch._C.DispatchKey.CompositeExplicitAutograd](*args, **kwargs)


def global_interceptors() -> int:
    """How many modes and global module hooks are in place."""
    module = torch.nn.modules.module
    hooks = len(module._global_forward_hooks) + len(module._global_forward_pre_hooks)
    return hooks + int(torch._C._len_torch_function_stack()) + int(torch._C._len_torch_dispatch_stack())


def fake_tensors() -> Any:
    """A context in which new tensors have shapes, strides and dtypes, but no memory."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode(allow_non_fake_inputs=True)


def custom_operator(thing: object) -> OpOverload | None:
    """The operator behind what `torch.library.custom_op` returns."""
    return thing._opoverload if isinstance(thing, CustomOpDef) else None


def is_compiled_module(thing: object) -> bool:
    return isinstance(thing, torch.nn.Module) and "_orig_mod" in thing._modules


def defining_function(thing: object) -> object:
    """The function that `torch.library.custom_op` wrapped, which says where it lives; else the thing itself."""
    return thing._init_fn if isinstance(thing, CustomOpDef) else thing


def with_python_warnings(work: Callable[[], Any]) -> Any:
    """Runs `work` inside a torch function. Outside one, `torch.ops` prints C++ warnings straight to stderr."""
    results = []

    def inside(element: float) -> float:
        results.append(work())
        return element

    torch.zeros(1, device="cpu").apply_(inside)
    return results[0]


def untraceable() -> tuple[type[Exception], ...]:
    """The errors with which torch's tracers say that they cannot follow a call, mostly one that depends on data."""
    from torch._dynamo import exc
    from torch._subclasses import fake_tensor
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    return (
        exc.Unsupported,
        exc.UserError,
        GuardOnDataDependentSymNode,
        fake_tensor.DataDependentOutputException,
        fake_tensor.DynamicOutputShapeException,
        fake_tensor.UnsupportedOperatorException,
    )


@functools.cache
def returns_list(name: str) -> bool:
    """Whether the operator that `str(op)` prints as `name` returns a list of tensors. False if there is none."""
    found: Any = torch.ops
    for part in name.split("."):
        found = getattr(found, part, None)
    return isinstance(found, OpOverload) and any("List" in str(result.type) for result in found._schema.returns)


def eager_runs_in_parts(op: OpOverload) -> bool:
    """Unlike `is_composite`, this leaves out the Python decompositions that only tracers use."""
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    keys = torch._C.DispatchKey
    return bool(torch._C._dispatch_has_kernel(op.name()) and has(keys.CompositeImplicitAutograd) and not has(keys.CPU))


@contextlib.contextmanager
def lazy_views_resolved() -> Iterator[None]:
    """Inside a dispatch mode, an operator's inner calls ignore lazy conjugates, negatives and zeros without this."""
    keys, guard = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with guard(keys.Conjugate, False), guard(keys.Negative, False), guard(keys.ZeroTensor, False):
        yield
