"""Today's ways of testing a kernel, each answering whether it accuses that kernel.

All three compare outputs with eager's under `assert_close`. To be fair to them, both sides get the same
seed and the same layouts, gradients are compared where the kernel has them, and a call that eager rejects
or the kernel declines counts for nothing.
"""

import dataclasses
import functools
import math
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from difftest.core.record import Record, TensorSpec
from difftest.core.strides import dense, extent
from difftest.core.text.literals import DEVICE, leaves, map_leaves

from .kernels import Call, Kernel, reset
from .kernels.copies import copy_call

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int32)
REPLAYED_RECORDS = 40  # a kernel, and of the size below, so that a replay takes under a second
REPLAYED_ELEMENTS = 2**16
SMALL_SIZE = 8  # sizes up to this are filters, ranks and heads, and are never scaled

# The OpInfos that reach an operator, where they do not go by its name.
OPINFO_NAMES = {
    "_log_softmax": ("log_softmax",),
    "_softmax": ("softmax",),
    "convolution": ("conv1d", "conv2d", "conv3d", "conv_transpose2d"),
    "cross_entropy_loss": ("cross_entropy",),
    "embedding_dense_backward": ("embedding",),
    "gelu_backward": ("gelu",),
    "index": ("__getitem__",),
    "linalg_vector_norm": ("vector_norm",),
    "max_pool2d_with_indices": ("max_pool2d",),
    "native_dropout": ("dropout",),
    "nll_loss_forward": ("nll_loss",),
    "threshold_backward": ("relu", "threshold"),
    "upsample_bilinear2d": ("interpolate", "upsample_bilinear"),
}


def opinfo_samples(kernel: Kernel) -> bool:
    return _accuses(kernel, _opinfo_calls(kernel, "sample_inputs"))


def opinfo_references(kernel: Kernel) -> bool:
    return _accuses(kernel, _opinfo_calls(kernel, "reference_inputs"))


def trace_replay(kernel: Kernel, corpus: Any) -> bool:
    return _accuses(kernel, _replayed_calls(kernel, corpus), rtol=1e-2, atol=1e-2)


def _accuses(kernel: Kernel, calls: Iterable[Call], **tolerances: float) -> bool:
    reset()
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        return any(_differs(kernel, call, gradients, tolerances) for call in calls for gradients in (False, True))


def _differs(kernel: Kernel, call: Call, gradients: bool, tolerances: dict[str, float]) -> bool:
    try:
        actual = _run(kernel.function, call, gradients)
    except NotImplementedError:
        return False
    except Exception as error:
        actual = error
    try:
        expected = _run(kernel.eager, call, gradients)
    except Exception:
        return False
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    except (AssertionError, TypeError):  # the latter when the kernel raised
        return True
    return False


def _run(function: Any, call: Call, gradients: bool) -> list[torch.Tensor]:
    args, kwargs = copy_call(call, requires_grad=gradients)
    inputs = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.requires_grad]
    if gradients and not inputs:
        return []
    with torch.random.fork_rng(devices=[]):
        outputs = tree_leaves(function(*args, **kwargs))
        if not gradients:
            return outputs
        torch.default_generator.manual_seed(0)
        upstream = torch.randn(outputs[0].shape).to(outputs[0].dtype)
    return list(torch.autograd.grad(outputs[0], inputs, upstream, materialize_grads=True))


def _complete(op: torch._ops.OpOverload, args: Iterable[Any], kwargs: dict[str, Any]) -> Call:
    """With every positional argument in its place, as a kernel expects them."""
    args, kwargs = list(args), dict(kwargs)
    positional = [argument for argument in op._schema.arguments if not argument.kwarg_only]
    args += [kwargs.pop(argument.name, argument.default_value) for argument in positional[len(args) :]]
    return Call(tuple(args), kwargs)


class _Capture(TorchDispatchMode):
    """Binds a sample to an overload by watching which calls PyTorch itself makes of it."""

    def __init__(self, op: torch._ops.OpOverload) -> None:
        super().__init__()
        self.op = op
        self.calls: list[Call] = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is self.op:
            self.calls.append(_complete(func, args, kwargs))
            raise _Captured
        with self:
            result = func.decompose(*args, **kwargs)
        return func(*args, **kwargs) if result is NotImplemented else result


class _Captured(Exception):
    """Ends a sample before the operator can change its arguments."""


@functools.cache
def _opinfos(name: str) -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db  # takes seconds

    names = OPINFO_NAMES.get(name, (name,))
    return [info for info in op_db if info.name.rpartition(".")[2] in names and "masked." not in info.name]


def _opinfo_calls(kernel: Kernel, source: str) -> Iterator[Call]:
    _, name, overload = kernel.op.split(".")
    # In-place and `out=` forms take the samples of the plain one, which PyTorch's own tests do too.
    plain = name.removesuffix("_")
    backward = name.endswith("_backward")
    for info in _opinfos(plain):
        for dtype in DTYPES:
            if dtype not in info.supported_dtypes("cpu") or (backward and not dtype.is_floating_point):
                continue
            for sample in getattr(info, source)("cpu", dtype, requires_grad=backward):
                call = _bind(kernel.eager, info, sample, backward, in_place=plain != name, out=overload == "out")
                if call is not None:
                    yield call


def _bind(op: Any, info: Any, sample: Any, backward: bool, in_place: bool, out: bool) -> Call | None:
    args, kwargs = (sample.input, *sample.args), sample.kwargs
    capture = _Capture(op)
    try:
        if backward:
            result = info.op(*args, **kwargs)
            upstream = torch.randn_like(result)
            with capture:
                result.backward(upstream)
        else:
            if out:
                kwargs = {**kwargs, "out": torch.zeros_like(info.op(*args, **kwargs))}
            function = (info.inplace_variant if in_place else None) or info.op
            # Only without autograd does a composite operator reach a dispatch mode whole.
            with torch.inference_mode(), capture:
                function(*args, **kwargs)
    except Exception:
        if capture.calls:
            return capture.calls[0]
    if in_place and info.inplace_variant is None and not sample.args and not sample.kwargs:
        return _complete(op, args, {})
    return _as_written(op, args, kwargs)


def _as_written(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """For an overload that Python never picks, such as `div.Scalar`: the sample, if the schema takes it."""
    if op._schema.name.endswith("_backward") or len(args) > len(op._schema.arguments):
        return None
    if op._overloadname == "Scalar" and isinstance(args[-1], torch.Tensor) and args[-1].numel() == 1:
        args = (*args[:-1], args[-1].item())
    call = _complete(op, args, kwargs)
    names = {argument.name for argument in op._schema.arguments}
    fits = all(
        isinstance(value, torch.Tensor) == (str(argument.type) == "Tensor")
        for value, argument in zip(call.args, op._schema.arguments, strict=False)
    )
    return call if fits and names.issuperset(call.kwargs) else None


def _replayed_calls(kernel: Kernel, corpus: Any) -> Iterator[Call]:
    records = list(dict.fromkeys(dataclasses.replace(r, model="", count=1) for r in corpus.records(kernel.op)))
    for record in random.Random(0).sample(records, min(len(records), REPLAYED_RECORDS)):
        if (call := _scaled_down(record)) is not None:
            yield _complete(kernel.eager, *call)


def _scaled_down(record: Record) -> Call | None:
    """Halves outer sizes first, wherever they occur, so that rows keep their recorded length if they can."""
    recorded = (record.args, tuple(value for _, value in record.kwargs))
    specs = [leaf for leaf in leaves(recorded) if isinstance(leaf, TensorSpec)]
    scaled = {size: size for spec in specs for size in spec.sizes}
    for spec in specs:
        for size in spec.sizes:
            while scaled[size] > SMALL_SIZE and math.prod(map(scaled.get, spec.sizes)) > REPLAYED_ELEMENTS:
                scaled[size] //= 2
    if any(math.prod(map(scaled.get, spec.sizes)) > 4 * REPLAYED_ELEMENTS for spec in specs):
        return None
    # Integers may be indices, and must then be valid in the first tensor's outer dimensions.
    first = [scaled[size] for size in specs[0].sizes[:2]] if specs else []
    bound = max(min(first, default=1), 1) if any(s.dtype.is_floating_point for s in specs) else 100

    def build(leaf: Any) -> Any:
        if isinstance(leaf, TensorSpec):
            return _random_tensor(leaf, [scaled[size] for size in leaf.sizes], bound)
        if leaf is DEVICE:
            return torch.device("cpu")
        return scaled.get(leaf, leaf) if type(leaf) is int else leaf

    args, values = map_leaves(build, recorded, list)
    return Call(tuple(args), {name: value for (name, _), value in zip(record.kwargs, values, strict=True)})


def _random_tensor(spec: TensorSpec, sizes: list[int], bound: int) -> torch.Tensor:
    strides = spec.strides
    if tuple(sizes) != spec.sizes or extent(sizes, strides) > 4 * REPLAYED_ELEMENTS:
        order = sorted(range(len(sizes)), key=lambda dim: -spec.strides[dim])
        moving = [size if stride else 1 for size, stride in zip(sizes, spec.strides, strict=True)]
        strides = [new if old else 0 for new, old in zip(dense(moving, order), spec.strides, strict=True)]
    count = extent(sizes, strides)
    if spec.dtype.is_floating_point or spec.dtype.is_complex:
        cells = torch.randn(count)
    else:
        cells = torch.randint(2 if spec.dtype == torch.bool else bound, (count,))
    return cells.to(spec.dtype).as_strided(sizes, strides)
