"""What some kernels are documented to compute, in plainer operators. The tape holds these steps in their place.

A histogram's count jumps where rounding moves an edge, and an optimiser's step is a chain of a dozen operators.
Replays bound both only if they see the steps. It also gives eager's own kernel an independent reference.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics import operators
from difftest.semantics.reference import products

# A definition takes a call's arguments by their schema names. It returns the results, and writes what the call writes.
Definition = Callable[[SimpleNamespace], list[torch.Tensor]]


def _edges(values: torch.Tensor, bins: int, ends: Sequence[float] | None, spare: float) -> torch.Tensor:
    """Even edges between `ends`, or over the values. A range of no width gets `spare` more on each side."""
    if ends is None and values.numel():
        low, high = values.min(), values.max()
    else:
        low, high = (values.new_full((), end, dtype=torch.float64).to(values.dtype) for end in ends or (0, 1))
    if low == high:
        low, high = low - spare, high + spare
    shares = torch.arange(1, bins, dtype=dtypes.accumulator(values.dtype), device=values.device) / bins
    return torch.cat([low.view(1), low + (high - low) * shares, high.view(1)])


def _counts(columns: Sequence[torch.Tensor], edges: Sequence[torch.Tensor], a: SimpleNamespace) -> torch.Tensor:
    """Each bin holds its lower edge, and the last also its upper edge."""
    places = torch.zeros_like(columns[0], dtype=torch.int64)
    weight = getattr(a, "weight", None)
    weights = torch.ones_like(columns[0]) if weight is None else weight.flatten()
    for column, own in zip(columns, edges, strict=True):
        places = places * (len(own) - 1) + torch.bucketize(column.contiguous(), own[1:-1].contiguous(), right=True)
        weights = weights.where((column >= own[0]) & (column <= own[-1]), 0)
    shape = [len(own) - 1 for own in edges]
    counts = weights.new_zeros(math.prod(shape)).index_add(0, places, weights).view(shape)
    if not getattr(a, "density", False):
        return counts
    widths = torch.meshgrid([own.diff() for own in edges], indexing="ij")
    return functools.reduce(torch.div, widths, counts / counts.sum())


def _histc(a: SimpleNamespace) -> list[torch.Tensor]:
    values = a.self.flatten()
    return [_counts([values], [_edges(values, a.bins, None if a.min == a.max else (a.min, a.max), 1)], a)]


def _histogram(a: SimpleNamespace) -> list[torch.Tensor]:
    values = a.self.flatten()
    edges = a.bins.clone() if isinstance(a.bins, torch.Tensor) else _edges(values, a.bins, a.range, 0.5)
    return [_counts([values], [edges], a), edges]


def _columns(a: SimpleNamespace) -> Sequence[torch.Tensor]:
    return a.self.flatten(0, -2).unbind(1)  # type: ignore[no-any-return]


def _grid_edges(a: SimpleNamespace) -> list[torch.Tensor]:
    axes = enumerate(zip(_columns(a), a.bins, strict=True))
    return [_edges(column, bins, a.range and a.range[2 * at : 2 * at + 2], 0.5) for at, (column, bins) in axes]


def _grid_counts(a: SimpleNamespace) -> list[torch.Tensor]:
    return [_counts(_columns(a), _grid_edges(a), a)]


def _gradients(a: SimpleNamespace) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
    """Each parameter's place, with it and its gradient in the accumulator's dtype. None if the step is skipped."""
    if a.found_inf is not None and a.found_inf == 1:
        for parameter in a.self:  # its result is then the parameters as they were
            parameter.copy_(parameter.clone())
        return
    for index, (parameter, stored) in enumerate(zip(a.self, a.grads, strict=True)):
        gradient = _wide(stored)
        if a.grad_scale is not None:
            gradient = gradient / a.grad_scale
            stored.copy_(gradient)
        yield index, _wide(parameter), -gradient if a.maximize else gradient


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(dtypes.accumulator(tensor.dtype))


def _decayed(gradient: torch.Tensor, parameter: torch.Tensor, a: SimpleNamespace) -> torch.Tensor:
    return gradient + a.weight_decay * parameter if a.weight_decay else gradient


def _adam(a: SimpleNamespace, decoupled: bool = False) -> list[torch.Tensor]:
    for index, parameter, given in _gradients(a):
        step = float(a.state_steps[index])
        gradient = given if decoupled else _decayed(given, parameter, a)
        start = parameter * (1 - a.lr * a.weight_decay) if decoupled and a.weight_decay else parameter
        mean = _wide(a.exp_avgs[index]).lerp(gradient, 1 - a.beta1)
        square = (_wide(a.exp_avg_sqs[index]) * a.beta2).addcmul(gradient, gradient, value=1 - a.beta2)
        a.exp_avgs[index].copy_(mean)
        a.exp_avg_sqs[index].copy_(square)
        if a.amsgrad:
            square = torch.maximum(_wide(a.max_exp_avg_sqs[index]), square)
            a.max_exp_avg_sqs[index].copy_(square)
        root = square.sqrt() / math.sqrt(1 - a.beta2**step) + a.eps
        a.self[index].copy_(start.addcdiv(mean, root, value=-float(a.lr) / (1 - a.beta1**step)))
    return []


def _sgd(a: SimpleNamespace) -> list[torch.Tensor]:
    for index, parameter, given in _gradients(a):
        velocity = gradient = _decayed(given, parameter, a)
        if a.momentum:
            if not a.is_first_step:
                velocity = _wide(a.momentum_buffer_list[index]) * a.momentum + gradient * (1 - a.dampening)
            a.momentum_buffer_list[index].copy_(velocity)
            velocity = gradient + a.momentum * velocity if a.nesterov else velocity
        a.self[index].copy_(parameter - a.lr * velocity)
    return []


def _adagrad(a: SimpleNamespace) -> list[torch.Tensor]:
    for index, parameter, given in _gradients(a):
        gradient = _decayed(given, parameter, a)
        total = _wide(a.state_sums[index]) + gradient * gradient
        a.state_sums[index].copy_(total)
        rate = float(a.lr) / (1 + (float(a.state_steps[index]) - 1) * a.lr_decay)
        a.self[index].copy_(parameter.addcdiv(gradient, total.sqrt() + a.eps, value=-rate))
    return []


def _hardsigmoid_backward(a: SimpleNamespace) -> list[torch.Tensor]:
    """Eager's kernel holds a sixth in float32, even for float64."""
    return [torch.where((a.self > -3) & (a.self < 3), a.grad_output / 6, 0)]


def _renorm(a: SimpleNamespace) -> list[torch.Tensor]:
    others = [dim for dim in range(a.self.dim()) if dim != a.dim % a.self.dim()]
    wide = a.self if a.self.is_complex() else _wide(a.self)
    norms = torch.linalg.vector_norm(wide, a.p, others, keepdim=True)
    return [(wide * torch.where(norms > a.maxnorm, a.maxnorm / (norms + 1e-7), 1)).to(a.self.dtype)]


DEFINITIONS: dict[str, Definition] = {
    "aten.renorm.default": _renorm,
    "aten.hardsigmoid_backward.default": _hardsigmoid_backward,
    "aten._weight_int8pack_mm.default": products.int8_weights,
    "aten._weight_int4pack_mm_for_cpu.default": products.int4_weights,
    "aten._grouped_mm.default": products.grouped,
    **dict.fromkeys(("aten._scaled_mm.default", "aten._scaled_mm_v2.default"), products.scaled),
    "aten.histc.default": _histc,
    **dict.fromkeys(("aten.histogram.bin_ct", "aten.histogram.bins_tensor"), _histogram),
    "aten._histogramdd_bin_edges.default": _grid_edges,
    "aten._histogramdd_from_bin_cts.default": _grid_counts,
    **{
        f"aten._fused_{name}_.{form}": step
        for name, step in (
            ("adam", _adam),
            ("adamw", functools.partial(_adam, decoupled=True)),
            ("sgd", _sgd),
            ("adagrad", _adagrad),
        )
        for form in ("default", "tensor_lr")
    },
}


def covers(op: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether there is a definition for this call."""
    if DEFINITIONS.get(op) is products.scaled:
        return products.is_plainly_scaled(SimpleNamespace(**operators.bind(op, args, kwargs)))
    return op in DEFINITIONS
