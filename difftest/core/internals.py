"""Every private torch API that difftest needs outside a backend, so that an upgrade has one place to mend."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["DispatchMode", "OpOverload", "OpOverloadPacket", "tree_leaves", "tree_map"]


class DispatchMode(TorchDispatchMode):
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
    """From a schema's text, for an operator that need not be registered."""
    return _parameters(torch._C.parse_schema(schema))


def _parameters(schema: Any) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            name=argument.name,
            type=str(argument.real_type).replace("SymInt", "int"),
            required=not argument.has_default_value(),
            default=tuple(argument.default_value)
            if isinstance(argument.default_value, list)
            else argument.default_value,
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


def returns_tensors(op: OpOverload) -> bool:
    return any("Tensor" in str(result.type) for result in op._schema.returns)


def below_autograd() -> Any:
    """A context in which a dispatch mode sees composite operators whole."""
    return torch._C._AutoDispatchBelowAutograd()


def run_parts(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """Runs a composite operator as its sequence of others. `NotImplemented` if it has a kernel of its own."""
    if not is_composite(op) or op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU):
        return NotImplemented
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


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
    """`torch.ops` prints C++ warnings straight to stderr, unless one of torch's own functions is under way."""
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
