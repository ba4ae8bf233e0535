"""What autograd takes a call's results to depend on, and whether its author has overruled the true derivative."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.core.runtime import forms, internals, randomness, tensors
from difftest.core.runtime.forms import Path
from difftest.core.runtime.watch import Watch
from difftest.semantics import operators
from difftest.semantics.reference.tape import is_plain

# Narrower floats and complex numbers have too little arithmetic to be differentiated.
DTYPES = (*dtypes.FLOATS, torch.complex64, torch.complex128)


@dataclass(frozen=True, slots=True)
class Dependence:
    """`of` finds it by running the forward. Transforms are drawn from it, and the derivative oracle consults it."""

    inputs: dict[Path, tuple[int, ...]]  # for each differentiable result, the inputs that its graph reaches
    custom: bool  # whether an `autograd.Function` gives a derivative of its own
    stopped: bool  # whether `detach`, `no_grad`, a hook or the like changes the derivative on purpose
    random: bool
    writes: bool  # whether it changes one of the inputs that it is differentiated by
    restrides: bool  # whether a result depends on an input through `as_strided`


def of(case: Case, values: Values, variables: Iterable[int], device: torch.device) -> Dependence:
    """Raises what eager raises for a static case with gradients required of exactly these inputs."""
    names = {case.inputs[index].name for index in variables}
    case = replace(case, transform=None).with_inputs(lambda item: replace(item, requires_grad=item.name in names))
    seen, stops = Watch(case, values, device), _Stops()
    with randomness.kept(device), torch.enable_grad():
        before = randomness.torch_states(device) or ()
        with stops:
            result = operators.execute(case, seen.tensors, device)
        random = not all(map(torch.equal, before, randomness.torch_states(device) or ()))
    leaves = {id(tensor): index for index, tensor in seen.leaves().items()}
    inputs, custom, restrides = {}, False, False
    for output, form in zip(*forms.read(result), strict=True):
        if isinstance(output, torch.Tensor) and output.requires_grad and is_plain(output) and output.dtype in DTYPES:
            nodes = list(_graph(output))
            custom |= any(map(is_custom, nodes))
            restrides |= any(node.name().startswith("AsStridedBackward") for node in nodes)
            reached = [output, *(getattr(node, "variable", None) for node in nodes)]
            inputs[form.path] = tuple(sorted({leaves[id(tensor)] for tensor in reached if id(tensor) in leaves}))
    writes = any(not tensors.same_bits(tensor.cpu(), values[index]) for index, tensor in seen.leaves().items())
    reaching = {path: found for path, found in inputs.items() if found}
    return Dependence(reaching, custom, stops.seen, random, writes, restrides)


def is_custom(node: Any) -> bool:
    """Whether a node of autograd's graph is that of a user's `Function`, in Python or in C++."""
    return isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name()


def _graph(output: torch.Tensor) -> Iterator[Any]:
    nodes, seen = [output.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            nodes += [following for following, _ in node.next_functions]


class _Stops(TorchFunctionMode):
    """Notices a call that takes a tensor which requires gradients, and passes none of them on."""

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").partition(".")[0]
        ignores_values = name.endswith("_like") or name.startswith("new_")
        tracked = any(tensor.requires_grad for tensor in tensors.among([args, [*(kwargs or {}).values()]]))
        if (tracked or name == "detach_") and not (ignores_values or internals.in_custom_forward()):
            floats = [tensor for tensor in tensors.among([result]) if dtypes.inexact(tensor.dtype)]
            passed_on = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in floats)
            self.seen |= name == "register_hook" or (bool(floats) and not passed_on)
        return result
