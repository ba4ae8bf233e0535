"""Verifies the labels with plain torch."""

import math

import torch
from torch.utils._pytree import tree_leaves

from ..inputs import randn
from .catalog import step
from .launch import reset

# Errors are relative to a tensor's largest element.
_TOLERANCE = {torch.float16: 2**-10, torch.bfloat16: 2**-7}
_DEFAULT_TOLERANCE = 2e-5
_PLAINLY = 10  # tolerances


def _results(function, steps):
    reset()
    results = []
    for args, kwargs, upstream in steps:
        out = function(*args, **kwargs)
        results += [t.detach() for t in tree_leaves(out)]
        leaves = [a for a in args if isinstance(a, torch.Tensor) and a.requires_grad]
        for gradient in upstream:
            results += [t.clone() for t in torch.autograd.grad(out, leaves, gradient, retain_graph=True)]
    return results


def _distance(got, want):
    if got.shape != want.shape or got.dtype != want.dtype or not got.isfinite().all():
        return math.inf
    if not want.is_floating_point():
        return 0.0 if torch.equal(got, want) else math.inf
    error = (got.double() - want.double()).abs().max() / want.double().abs().max()
    return error.item() / _TOLERANCE.get(want.dtype, _DEFAULT_TOLERANCE)


def error(function, like, make_steps):
    """The worst error of any result or gradient, in tolerances. Each side gets inputs of its own."""
    wanted = _results(like, make_steps())
    if not all(t.isfinite().all() and t.any() for t in wanted):
        raise ValueError("a witness needs reference results that are finite and not all zero")
    try:
        results = _results(function, make_steps())
    except NotImplementedError:
        raise
    except RuntimeError:
        return math.inf  # a failed launch
    return max(_distance(got, want) for got, want in zip(results, wanted, strict=True))


def _everyday(kernel):
    args = kernel.example()
    if not kernel.backward:
        return step(*args)
    out = kernel.like(*args)
    for arg in args:
        if isinstance(arg, torch.Tensor) and arg.is_floating_point():
            arg.requires_grad_()
    return step(*args, upstream=[randn(*out.shape, dtype=out.dtype, seed=9)])


def complaints(fault):
    """What is amiss with a fault's label: nothing, if its witness shows it and the everyday example does not."""
    kernel = fault.kernel
    if error(fault.function, kernel.like, fault.witness) < _PLAINLY:
        yield "the faulty kernel is not plainly wrong on the witness"
    if error(kernel.function, kernel.like, fault.witness) > 1:
        yield "the honest kernel is wrong on the witness"
    if kernel.example:
        for label, function in (("faulty", fault.function), ("honest", kernel.function)):
            if error(function, kernel.like, lambda: _everyday(kernel)) > 1:
                yield f"the {label} kernel is wrong on the everyday example"
