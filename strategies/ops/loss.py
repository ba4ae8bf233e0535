"""Losses."""

from dataclasses import replace

import torch

from difftest.core.strides import Shape
from difftest.strategies import layouts
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops import neural
from difftest.strategies.rules import rule

_REDUCTIONS = (1, 0, 2)  # mean, none, sum
_SMOOTHING = (0.1, 0.1, 0.3, 0.5, 1.0, 1e-6)
_THRESHOLDS = (1.0, 1.0, 0.5, 2.0, 0.1, 3.0, 1e-6)
# Each sequence has lengths of its own to choose, and costs its frames times its labels.
_MOST_SEQUENCES, _MOST_FRAMES, _MOST_LABELS = 9, 257, 17


@rule("""cross_entropy_loss nll_loss nll_loss_nd
    nll_loss_forward nll_loss_backward nll_loss2d_forward nll_loss2d_backward""")
def classification(d: Draw) -> Arguments:
    ranks = (4, 4) if "2d" in d.stem else (1, 5 if d.stem in ("cross_entropy_loss", "nll_loss_nd") else 2)
    sizes = d.shape("self", *ranks)
    at = min(len(sizes) - 1, 1)
    classes = max(sizes[at], 1)
    shape = (*sizes[:at], classes, *sizes[at + 1 :])
    allowed = layouts.CONTIGUOUS if d.stem == "nll_loss2d_backward" else layouts.ANY
    named: Arguments = {"self": d.tensor("self", shape, allowed=allowed)}
    named["reduction"] = d.pick("reduction", _REDUCTIONS)
    neural.follow_rank(d, "probabilities", "target", len(shape))
    if d.has("label_smoothing") and d.flag("probabilities", 30):
        named |= {"target": d.tensor("target", shape, allowed=layouts.DISTINCT), "ignore_index": -100}
    else:
        named["target"] = d.tensor("target", shape[:at] + shape[at + 1 :], torch.int64)
        named["ignore_index"] = d.pick("ignore_index", (-100, -100, -100, -1, 0, 0, 1, 2, 255))
    named["weight"] = neural.optional(d, "weight", (classes,))
    if d.has("label_smoothing"):
        if "label_smoothing" in d.recorded:
            d.recorded["smoothed"] = d.recorded["label_smoothing"] > 0
        named["label_smoothing"] = d.number("label_smoothing", _SMOOTHING) if d.flag("smoothed") else 0.0
    if d.has("total_weight"):
        named["total_weight"] = d.tensor("total_weight", ())
    return neural.with_gradient(d, named, neural.forward_of(d).replace(".default", "_forward.default"))


@rule("""mse_loss mse_loss_backward l1_loss smooth_l1_loss huber_loss kl_div
    binary_cross_entropy binary_cross_entropy_with_logits""")
def elementwise(d: Draw) -> Arguments:
    shape = d.shape("self")
    named: Arguments = {"self": d.tensor("self", shape), "reduction": d.pick("reduction", _REDUCTIONS)}
    named["target"] = d.twin("target", named["self"], shape)
    for name in ("weight", "pos_weight"):
        if d.has(name):
            named[name] = d.tensor(name, d.broadcast(name, shape)) if d.present(name, 50) else None
    if d.has("beta"):
        named["beta"] = d.number("beta", (*_THRESHOLDS, 0.0))
    if d.has("delta"):
        named["delta"] = d.number("delta", _THRESHOLDS)
    return neural.with_gradient(d, named)


@rule("cosine_similarity")
def cosine_similarity(d: Draw) -> Arguments:
    shape = d.shape("x1", 1)
    first = d.tensor("x1", shape)
    return {"x1": first, "x2": d.twin("x2", first, d.broadcast("x2", shape)), "dim": d.dim("dim", len(shape))}


def _lengths(d: Draw, name: str, count: int, longest: int) -> Shape:
    if not d.flag(f"{name} are ragged", 70):
        return (longest,) * count
    return tuple(longest - d.integer(f"{name} {index} lacks", 0, longest) for index in range(count))


@rule("ctc_loss.IntList ctc_loss.Tensor")
def ctc(d: Draw) -> Arguments:
    labels = d.size("labels", 0, _MOST_LABELS)
    # With fewer frames than labels and repeats there is no alignment, and the loss is infinite.
    least = 1 if d.flag("frames may be too few", 20) else 2 * labels + 1
    frames = d.size("frames", least, _MOST_FRAMES, d.recorded_size("log_probs", 0))
    neural.follow_rank(d, "unbatched", "log_probs", 2)
    batch = () if d.flag("unbatched", 10) else (d.size("batch", 1, _MOST_SEQUENCES),)
    count = batch[0] if batch else 1
    classes = neural.size_of(d, "classes", "log_probs", -1, 2)
    named: Arguments = {
        "log_probs": d.tensor("log_probs", (frames, *batch, classes), allowed=layouts.DISTINCT),
        "blank": d.integer("blank", 0, classes - 1) if d.flag("blank is moved") else 0,
    }
    dtype = neural.index_dtype(d)
    targets = _lengths(d, "target_lengths", count, labels)
    if d.op.endswith(".Tensor"):
        # Unbounded integers would mostly be lengths that leave no alignment.
        for name, bounds in (("input_lengths", (least, frames)), ("target_lengths", (0, labels))):
            named[name] = d.tensor(name, batch, dtype, layouts.DISTINCT)
            d.inputs[-1] = replace(d.inputs[-1], bounds=bounds)
    else:
        inputs = [max(length, min(least, frames)) for length in _lengths(d, "input_lengths", count, frames)]
        named |= {"input_lengths": inputs, "target_lengths": targets}
    neural.follow_rank(d, "targets are joined", "targets", 1)
    if not batch or d.flag("targets are joined", 35):
        # Eager ignores the stride when it finds where each starts, and so reads outside the tensor.
        return named | {"targets": d.tensor("targets", (sum(targets),), dtype, {"contiguous", "offset"})}
    return named | {"targets": d.tensor("targets", (count, max(labels, 1)), dtype)}
