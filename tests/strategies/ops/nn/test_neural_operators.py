"""The variants of each neural-network operator are reached, and repairs give what a forward would."""

import itertools
import math
import random
from types import SimpleNamespace

import pytest
import torch

from difftest.core.record import TensorSpec
from difftest.core.runtime import tensors
from difftest.core.strides import dense
from difftest.semantics import operators, own_operators
from difftest.semantics.validity.backward import SAVED_EPS
from difftest.strategies import rules
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten
SEEDS = range(3)


def calls(op, count, seed=0, dtype=None, recorded=None, value_class=None):
    """The arguments of drawn calls by their names, with tensors filled and repaired."""
    op, rng = op if op.startswith("difftest.") else f"aten.{op}", random.Random(seed)
    scope = Scope(dtypes=(dtype,)) if dtype else Scope()
    for index in range(count):
        case = rules.apply(op, Choices(rng.randrange), scope, rules.accepted_dtypes(op), recorded)
        filled = values.fill(case, values.Recipe(value_class or rng.choice(values.POOL), index))
        args, kwargs = operators.arguments(case.calls[0], filled, [], tensors.CPU)
        yield SimpleNamespace(**operators.bind(op, args, kwargs))


def is_1x1(a):
    return set(a.weight.shape[2:]) == {1}


def is_depthwise(a):
    return a.groups == a.input.shape[1] > 1


def is_grouped(a):
    return 1 < a.groups < a.input.shape[1]


def is_mixed(a):
    return a.input.dtype.itemsize == 2 and a.weight is not None and a.weight.dtype is torch.float32


def has_dtype(tensor, *dtypes):
    return tensor is not None and tensor.dtype in dtypes


def ctc_labels(a):
    lengths = torch.as_tensor(a.target_lengths).view(-1).tolist()
    if a.targets.dim() == 1:
        return a.targets.split(lengths)
    return [row[:length] for row, length in zip(a.targets, lengths, strict=True)]


def rotary_form(rank, interleaved, partial, indexed):
    def wanted(a):
        size = a.x.shape[-1] // max(a.num_heads, 1)
        found = a.x.dim(), a.interleaved, 2 * a.cos.shape[-1] < size, a.position_ids is not None
        return found == (rank, interleaved, partial, indexed)

    return wanted


CTC = {
    "moved blank": lambda a: a.blank > 0,
    "repeated labels": lambda a: any((row.diff() == 0).any() for row in ctc_labels(a)),
    "ragged targets": lambda a: len(set(map(len, ctc_labels(a)))) > 1,
    "an empty target": lambda a: min(map(len, ctc_labels(a))) == 0 < max(map(len, ctc_labels(a))),
    "ragged inputs": lambda a: len(torch.as_tensor(a.input_lengths).unique()) > 1,
    "joined targets": lambda a: (a.log_probs.dim(), a.targets.dim()) == (3, 1),
    "unbatched": lambda a: a.log_probs.dim() == 2,
}
# For each operator, a number of draws and what they must reach.
VARIANTS = {
    "convolution.default": (
        150,
        {
            **{f"{rank}d": lambda a, rank=rank: a.input.dim() == rank + 2 for rank in (1, 2, 3)},
            "grouped 1x1": lambda a: is_grouped(a) and is_1x1(a) and a.input.dim() == 4,
            "grouped 1x1 with bias": lambda a: is_grouped(a) and is_1x1(a) and a.bias is not None,
            "strided 1x1": lambda a: is_1x1(a) and max(a.stride) > 1,
            "depthwise": lambda a: is_depthwise(a) and not is_1x1(a),
            "depthwise 1x1": lambda a: is_depthwise(a) and is_1x1(a),
            "transposed with groups": lambda a: a.transposed and a.groups > 1,
            "output padding": lambda a: any(a.output_padding),
            "dilated": lambda a: max(a.dilation) > 1 and not is_1x1(a),
            "uneven window": lambda a: len(set(a.weight.shape[2:])) > 1 and len(set(a.stride)) > 1,
        },
    ),
    "conv2d.padding": (
        60,
        {
            "same with an even kernel": lambda a: a.padding == "same" and a.weight.shape[-1] % 2 == 0,
            "unbatched": lambda a: a.input.dim() == 3,
        },
    ),
    "mm.default": (
        250,
        {
            "a long sum": lambda a: len(a.mat2) > 1000,
            "an empty sum": lambda a: len(a.mat2) == 0,
            "wide in all three": lambda a: min(*a.self.shape, *a.mat2.shape) > 8,
        },
    ),
    "max_pool2d_with_indices.default": (
        60,
        {
            "stride left out": lambda a: not a.stride,
            "ceil mode with padding": lambda a: a.ceil_mode and torch.tensor(a.padding).any(),
            "unbatched": lambda a: a.self.dim() == 3,
        },
    ),
    "native_batch_norm.default": (
        60,
        {
            "float32 beside 16 bits": is_mixed,
            "updates statistics": lambda a: a.training and a.running_mean is not None,
            "no statistics": lambda a: a.running_mean is None,
            "evaluates": lambda a: not a.training,
        },
    ),
    "cross_entropy_loss.default": (
        150,
        {
            **{f"reduction {mode}": lambda a, mode=mode: a.reduction == mode for mode in range(3)},
            "smoothed probabilities": lambda a: a.target.is_floating_point() and a.label_smoothing > 0,
            "smoothed, weighted and ignored": lambda a: (
                a.label_smoothing > 0 and a.weight is not None and (a.target == a.ignore_index).any()
            ),
            "an ignored class": lambda a: a.ignore_index >= 0 and (a.target == a.ignore_index).any(),
            "all ignored": lambda a: a.target.numel() and (a.target == a.ignore_index).all(),
            "the last class": lambda a: a.self.dim() > 1 and (a.target == a.self.shape[1] - 1).any(),
            "extra dimensions": lambda a: a.self.dim() > 3,
        },
    ),
    "ctc_loss.IntList": (80, CTC),
    "ctc_loss.Tensor": (80, CTC),
    "scaled_dot_product_attention.default": (
        100,
        {
            "bool mask": lambda a: has_dtype(a.attn_mask, torch.bool),
            "float mask": lambda a: has_dtype(a.attn_mask, a.query.dtype),
            "causal, not square": lambda a: a.is_causal and a.query.shape[-2] != a.key.shape[-2],
            "grouped heads": lambda a: a.enable_gqa and a.query.shape[-3] > a.key.shape[-3] > 1,
            "scale": lambda a: a.scale is not None,
        },
    ),
    "pad.default": (
        300,
        {
            f"{mode} crop": lambda a, mode=mode: a.mode == mode and min(a.pad, default=0) < 0
            for mode in ("constant", "reflect", "replicate", "circular")
        },
    ),
    "difftest.rotary_embedding.default": (
        200,
        {
            **{
                f"rank, interleaved, partial, ids: {form}": rotary_form(*form)
                for form in itertools.product((3, 4), *[(False, True)] * 3)
            },
            "scale": lambda a: a.scale not in (None, 1.0),
            "float32 tables": lambda a: a.x.dtype is not a.cos.dtype,
        },
    ),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", VARIANTS)
def test_each_variant_is_reached(op, seed):
    within, missing = VARIANTS[op]
    for a in calls(op, within, seed):
        missing = {name: wanted for name, wanted in missing.items() if not wanted(a)}
        if not missing:
            break
    assert list(missing) == []


def test_a_recorded_convolution_mostly_keeps_its_kind():
    def spec(*sizes):
        return TensorSpec(torch.float16, sizes, dense(sizes))

    args = (spec(8, 96, 56, 56), spec(96, 1, 7, 7), None, (2, 2), (3, 3), (1, 1), False, (0, 0), 96)
    recorded = operators.bind("aten.convolution.default", args, {})
    drawn = list(calls("convolution.default", 100, recorded=recorded))
    assert sum(a.input.dim() == 4 for a in drawn) > 70
    assert sum(map(is_depthwise, drawn)) > 55
    assert sum(a.weight.shape[2:] == (7, 7) for a in drawn) > 35
    assert sum(set(a.stride) == {2} and set(a.padding) == {3} for a in drawn) > 30


def window(a):
    return a.kernel_size, a.stride, a.padding, a.dilation, a.ceil_mode


# For each backward operator: the argument that it differentiates, and its forward.
FORWARDS = {
    "max_pool2d_with_indices_backward": ("self", lambda a: aten.max_pool2d_with_indices(a.self, *window(a))),
    "max_pool3d_with_indices_backward": ("self", lambda a: aten.max_pool3d_with_indices(a.self, *window(a))),
    "adaptive_max_pool2d_backward": (
        "self",
        lambda a: aten.adaptive_max_pool2d(a.self, a.indices.shape[-2:]),
    ),
    "native_batch_norm_backward": (
        "input",
        lambda a: aten.batch_norm(a.input, a.weight, None, a.running_mean, a.running_var, a.train, 0.0, a.eps, False),
    ),
    "native_group_norm_backward": (
        "input",
        lambda a: aten.group_norm(a.input, a.group, a.weight, None, SAVED_EPS),
    ),
    "native_layer_norm_backward": (
        "input",
        lambda a: aten.layer_norm(a.input, a.normalized_shape, a.weight, a.bias, SAVED_EPS),
    ),
    "nll_loss_backward": (
        "self",
        lambda a: aten.nll_loss(a.self, a.target, a.weight, a.reduction, a.ignore_index),
    ),
    "_embedding_bag_per_sample_weights_backward": (
        "per_sample_weights",
        lambda a: aten._embedding_bag(
            a.weight, a.indices, a.offsets, False, 0, False, a.per_sample_weights, False, a.padding_idx
        ),
    ),
}


@pytest.mark.parametrize("stem", FORWARDS)
def test_a_backward_on_repaired_inputs_gives_the_gradient_of_its_forward(stem):
    name, forward = FORWARDS[stem]
    compared = 0
    for a in calls(f"{stem}.default", 30, dtype=torch.float64, value_class="ordinary"):
        found = tensors.flatten(getattr(aten, stem)(*vars(a).values()))[0]
        if found is None:
            continue
        gradient = next(iter(vars(a).values()))
        source = getattr(a, name, torch.ones_like(found)).clone().requires_grad_()
        setattr(a, name, source)
        (expected,) = torch.autograd.grad(tensors.flatten(forward(a))[0], source, gradient)
        torch.testing.assert_close(found, expected, equal_nan=True)
        compared += 1
    assert compared > 15


@pytest.mark.parametrize("op", ["max_pool1d_with_indices", "max_pool2d_with_indices", "max_pool3d_with_indices"])
def test_every_pooling_window_holds_an_element(op):
    for a in calls(f"{op}.default", 100, dtype=torch.float32, value_class="ordinary"):
        assert getattr(aten, op)(a.self, *window(a))[0].isfinite().all()


def test_class_targets_are_classes_or_distributions():
    for a in calls("cross_entropy_loss.default", 150):
        dim = min(a.self.dim() - 1, 1)
        if a.target.is_floating_point():
            assert (a.target >= 0).all()
            assert ((a.target.double().sum(dim) - 1).abs() < 0.02).all()
        else:
            assert all(0 <= label < a.self.shape[dim] for label in a.target[a.target != a.ignore_index].unique())


@pytest.mark.parametrize("op", ["ctc_loss.IntList", "ctc_loss.Tensor"])
def test_ctc_labels_are_valid_and_mostly_have_an_alignment(op):
    finite = 0
    for a in calls(op, 100, value_class="ordinary"):
        labels = torch.cat(ctc_labels(a))
        assert ((labels >= 0) & (labels < a.log_probs.shape[-1]) & (labels != a.blank)).all()
        torch.testing.assert_close(a.log_probs, a.log_probs.log_softmax(-1), atol=1e-3, rtol=0)
        finite += math.isfinite(aten.ctc_loss(*list(vars(a).values())[:5]))
    assert finite > 50


def test_bags_start_at_zero_and_are_in_order():
    for a in calls("embedding_bag.default", 100):
        offsets = a.offsets.tolist()
        assert offsets == sorted(offsets)
        assert offsets[0] == 0
        assert offsets[-1] == len(a.indices) if a.include_last_offset else offsets[-1] <= len(a.indices)


def test_running_variances_are_never_negative():
    for a in calls("batch_norm.default", 50, value_class="negative"):
        assert a.running_var is None or (a.running_var >= 0).all()


@pytest.mark.parametrize("name", ["quantized_add", "quantized_mul", "quantized_matmul"])
def test_quantised_arithmetic_has_one_right_answer(name):
    function = getattr(own_operators, name)
    for a in calls(f"difftest.{name}.default", 50, dtype=torch.float32):
        wide = function(**vars(a) | {"x": a.x.double(), "y": a.y.double()})
        assert torch.equal(function(**vars(a)).double(), wide)
