"""Losses."""

import math
from dataclasses import replace

import torch

from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_REDUCTIONS = (1, 0, 2)  # mean, none, sum
_SMOOTHING = (0.1, 0.1, 0.3, 0.5, 1.0, 1e-6)
_THRESHOLDS = (1.0, 1.0, 0.5, 2.0, 0.1, 3.0, 1e-6)
# Each sequence has lengths of its own to choose, and costs its frames times its labels.
_MOST_SEQUENCES, _MOST_FRAMES, _MOST_LABELS = 9, 257, 17


@rule("cross_entropy_loss nll_loss_nd", ranks=(1, 5))
@rule("nll_loss nll_loss_forward nll_loss_backward", ranks=(1, 2))
@rule("nll_loss2d_forward", ranks=(4, 4))
@rule("nll_loss2d_backward", ranks=(4, 4), allowed=layouts.CONTIGUOUS)
def classification(d: Draw, ranks: tuple[int, int], allowed: frozenset[str] = layouts.ANY) -> Arguments:
    sizes = d.shape("self", *ranks)
    at = min(len(sizes) - 1, 1)
    classes = max(sizes[at], 1)
    shape = (*sizes[:at], classes, *sizes[at + 1 :])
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
@minor("soft_margin_loss hinge_embedding_loss")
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


@minor("poisson_nll_loss")
def poisson(d: Draw) -> Arguments:
    shape = d.shape("input")
    named = {"input": d.tensor("input", shape), "target": d.tensor("target", d.broadcast("target", shape))}
    return named | {"full": not d.dtype.is_complex and d.flag("full")}


@minor("margin_ranking_loss")
def ranking(d: Draw) -> Arguments:
    shape = d.shape("input1")
    first = d.tensor("input1", shape)
    return {"input1": first, "input2": d.twin("input2", first, shape), "target": d.tensor("target", shape)}


@minor("cosine_embedding_loss")
def cosine_embedding(d: Draw) -> Arguments:
    shape = d.shape("input1", 1, 2)
    first = d.tensor("input1", shape)
    return {"input1": first, "input2": d.twin("input2", first, shape), "target": d.tensor("target", shape[:-1])}


@minor("pairwise_distance triplet_margin_loss")
def distances(d: Draw) -> Arguments:
    first, *others = operands.tensor_names(d)
    shape = d.shape(first, 1, 3, low=1)
    named: Arguments = {first: d.tensor(first, shape), "p": d.number("p", (2.0, 2.0, 1.0, 3.0, 0.5, math.inf))}
    return named | {name: d.twin(name, named[first], shape) for name in others}


@minor("multi_margin_loss")
def multi_margin(d: Draw) -> Arguments:
    *batch, classes = d.shape("self", 1, 2, low=1)
    named = {"self": d.tensor("self", (*batch, classes)), "target": d.tensor("target", batch, torch.int64)}
    return named | {"p": d.pick("p", (1, 2)), "weight": neural.optional(d, "weight", (classes,))}


@minor("multilabel_margin_loss")
def multilabel_margin(d: Draw) -> Arguments:
    d.scale_room(1 / 16)  # each label meets each class
    shape = d.shape("self", 1, 2, low=1)
    return {"self": d.tensor("self", shape), "target": d.tensor("target", shape, torch.int64, layouts.DISTINCT)}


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
    dtype = operands.index_dtype(d)
    targets = _lengths(d, "target_lengths", count, labels)
    if d.type_of("input_lengths") == "Tensor":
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
