"""Batch, instance, group, layer and RMS normalisation."""

import math
from collections.abc import Sequence

import torch

from difftest.core.strides import Shape
from difftest.semantics.validity.backward import SAVED_EPS
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_GROUPS = (1, 1, 2, 2, 3, 4, 8, 32)
_DENSE = frozenset({"contiguous", "channels-last", "offset"})


def _parameter_dtype(d: Draw, needs_weight: bool = True) -> torch.dtype:
    """Mixed-precision training keeps parameters and statistics in float32 beside 16-bit activations."""
    if (weight := d.recorded_tensor("weight")) and (source := d.recorded_tensor("input")):
        d.recorded["parameters is mixed"] = weight.dtype is not source.dtype
    narrow = d.dtype in (torch.float16, torch.bfloat16)
    mixes = narrow and (not needs_weight or d.present("weight"))
    return d.other_dtype("parameters", [torch.float32] if mixes else [], 35)


def _affine(d: Draw, shape: Shape, dtype: torch.dtype, allowed: frozenset[str] = layouts.ANY) -> Arguments:
    return {name: neural.optional(d, name, shape, dtype, allowed) for name in ("weight", "bias")}


def _running(d: Draw, channels: int, dtype: torch.dtype, updated: bool, required: bool) -> Arguments:
    """Running statistics, which come both or not at all. Few schemas mark them as written."""
    names = ("running_mean", "running_var")
    if not d.has(names[0]) or not (required or d.type_of(names[0]) == "Tensor" or d.present(names[0], 70)):
        return dict.fromkeys(names)
    if updated:
        d.written.update(names)
    return {name: d.tensor(name, (channels,), dtype, layouts.DISTINCT) for name in names}


def _with_saved(d: Draw, named: Arguments, saved: Sequence[str], possible: Sequence[object]) -> Arguments:
    """For a backward operator, adds the gradient and the statistics that its forward saves."""
    if not d.has("grad_out"):
        return named
    _, *statistics = d.run(neural.forward_of(d), named | {"eps": SAVED_EPS, "momentum": 0.0})
    source = d[named["input"]]
    named = named | {
        "grad_out": d.tensor("grad_out", source.sizes),
        "output_mask": neural.output_mask(d, possible),
    }
    for name, result in zip(saved, statistics, strict=False):
        named[name] = d.tensor(name, result.shape, result.dtype, layouts.CONTIGUOUS)
    return named


@rule("batch_norm", low=0)
@rule("native_batch_norm native_batch_norm_backward")
@rule("""_native_batch_norm_legit _native_batch_norm_legit.no_stats _native_batch_norm_legit_no_training
    _native_batch_norm_legit_functional""")
@minor("_batch_norm_with_update", always_trains=True)
def batch_norm(d: Draw, low: int = 1, always_trains: bool = False) -> Arguments:
    backward = d.has("train")
    switch = "train" if backward else "training"
    training = always_trains or (d.has(switch) and (not d.has("running_mean") or d.flag(switch, 60)))
    batch, channels, *rest = d.shape("input", 2, low=low)
    # One value has no unbiased variance, and `F.batch_norm` refuses to train on it.
    batch = 2 if training and batch * math.prod(rest) == 1 else batch
    # Only batch normalisation looks past a missing weight to see that the dtypes are mixed.
    channels, dtype = max(channels, 1), _parameter_dtype(d, needs_weight=False)
    named = {"input": d.tensor("input", (batch, channels, *rest)), "training": training, "train": training}
    # Eager's backward ignores the strides of parameters and statistics, so would read past expanded ones.
    named |= _affine(d, (channels,), dtype, layouts.DISTINCT)
    named |= _running(d, channels, dtype, training and not backward, required=not training)
    saved: Sequence[str] = ("save_mean", "save_invstd")
    if backward and not training and not d.present("save_mean"):
        named, saved = named | dict.fromkeys(saved), ()
    return _with_saved(d, named, saved, (True, named["weight"], named["weight"]))


@rule("instance_norm")
def instance_norm(d: Draw) -> Arguments:
    own = not d.flag("uses running statistics", 30)
    *front, last = d.shape("input", 3, low=1)
    shape = (*front, 2 if own and last * math.prod(front[2:]) == 1 else last)
    dtype = _parameter_dtype(d)
    named = {"input": d.tensor("input", shape), "use_input_stats": own} | _affine(d, shape[1:2], dtype)
    # Even unchanged statistics are written back, as their mean over the batch.
    return named | _running(d, shape[1], dtype, updated=True, required=not own)


@rule("group_norm", allowed=layouts.ANY)
@rule("native_group_norm native_group_norm_backward", allowed=_DENSE)
def group_norm(d: Draw, allowed: frozenset[str]) -> Arguments:
    name = "group" if d.has("group") else "num_groups"
    groups = d.pick(name, _GROUPS)
    d.scale_room(1 / groups)
    if (spec := d.recorded_tensor("input")) is not None:
        d.recorded["spatial dims"] = len(spec.sizes) - 2
    sizes = neural.spatial(d, "input", (1,) * d.pick("spatial dims", (0, 1, 1, 2, 2, 2, 2, 3)))
    each = spec.sizes[1] // d.recorded[name] if spec else None
    channels = groups * d.size("channels of a group", 1, recorded=each)
    batch = neural.size_of(d, "batch", "input", 0)
    named = {"input": d.tensor("input", (batch, channels, *sizes), allowed=allowed), name: groups}
    named |= _affine(d, (channels,), _parameter_dtype(d)) | {"N": batch, "C": channels, "HxW": math.prod(sizes)}
    return _with_saved(d, named, ("mean", "rstd"), (True, named["weight"], named["weight"]))


@rule("layer_norm native_layer_norm native_layer_norm_backward rms_norm")
def layer_norm(d: Draw) -> Arguments:
    shape = d.shape("input", 1)
    if isinstance(hint := d.recorded.get("normalized_shape"), tuple):
        d.recorded["normalised dims"] = len(hint)
    count = d.pick("normalised dims", [count for count in (1, 1, 1, 1, 2, 2, 3) if count <= len(shape)])
    named = {"input": d.tensor("input", shape), "normalized_shape": shape[-count:]}
    named |= _affine(d, shape[-count:], _parameter_dtype(d))
    return _with_saved(d, named, ("mean", "rstd"), (True, named["weight"], named["bias"]))
