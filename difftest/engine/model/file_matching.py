"""Where an .onnx file parts from the model. It cannot be cut, so its tensors are only matched with the model's."""

import itertools
from collections.abc import Sequence

import torch

from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core import dtypes
from difftest.core.runtime import tensors
from difftest.core.verdict import Cause
from difftest.engine.model.layers.matching import Pool
from difftest.engine.model.tracing import Trace

# Two tensors match if they differ by less than this many epsilons of the largest element, by their size in bytes.
# It only pairs tensors up after the budget has found the file wrong, and decides no verdict.
_NEAR = {8: 1000.0, 4: 1000.0, 2: 4.0, 1: 1.0}


def cause(trace: Trace, pool: Pool, among: Sequence[int]) -> Cause:
    """The first of the calls `among` whose result the file lacks. It is empty if the file has them all."""
    names = _agreed(trace, pool, among)
    if (index := _first_difference(trace, names, among)) is None:
        return Cause()
    last = max((at for at, name in names.items() if name and at < index), default=None)
    agrees = "" if last is None else f"; it has the model's values up to its {names[last]}"
    rows = (*trace.rows(index), ("there", f"no tensor of the file has this result{agrees}"))
    return Cause(trace.traced[index].place.module, trace.traced[index].place.source, rows=rows)


def _agreed(trace: Trace, pool: Pool, among: Sequence[int]) -> dict[int, str]:
    """The calls whose result the file has, each with its name there. The calls that feed those have an empty name."""
    names: dict[int, str] = {}
    asked = {*among, *(feeder for index in among for feeder in trace.graph.feeders[index])}
    for index in reversed(range(len(trace))):
        for value in (trace.value(ref) for ref in trace.graph.readers[index] if index in asked):
            # A constant would match by chance, and vouch for all that came before it.
            if value is None or not value.numel() or (value == value.flatten()[0]).all():
                continue
            if name := next((name for _, name in pool.nearest(value) if _near(value, pool.named[name])), ""):
                names[index] = name
        if index in names:
            names |= {feeder: "" for feeder in trace.graph.feeders[index] if feeder not in names}
    return names


def _first_difference(trace: Trace, names: dict[int, str], among: Sequence[int]) -> int | None:
    """The first computing call whose result the file lacks, of those that lead to an output."""
    needed = {index for index, readers in enumerate(trace.graph.readers) if trace.graph.outputs & readers.keys()}
    for index in reversed(range(len(trace))):
        needed.update(trace.graph.feeders[index] if index in needed else ())
    fed = [index for index in sorted(needed.intersection(among) - names.keys()) if trace.traced[index].computes]
    # What is made from no tensor, such as a mask, is mostly folded into a constant that has no node.
    return next((index for index in fed if trace.traced[index].reads), None)


def other_weights(backend: OnnxFile, model: object) -> Sequence[str]:
    """The parameters and buffers that the file holds under the same name and shape, with other values."""
    import onnx

    if not isinstance(model, torch.nn.Module):
        return []
    own, graph, differing = model.state_dict(), onnx.load(backend.path).graph, []
    # An exporter folds a batch norm into the layer before it, and keeps the weight's name.
    layers = [(path, layer) for path, layer in model.named_modules() if not [*layer.children()]]
    normed = [path for (path, _), (_, after) in itertools.pairwise(layers) if hasattr(after, "running_var")]
    folded = {f"{path}.{name}" for path in normed for name in ("weight", "bias")}
    for item in graph.initializer:
        if item.name in own.keys() - folded and tuple(item.dims) == own[item.name].shape:
            ours, theirs = tensors.snapshot(own[item.name]), onnx.numpy_helper.to_array(item)
            if tensors.to_bytes(ours) != theirs.tobytes() and not _near(ours, torch.tensor(theirs.astype("float64"))):
                differing.append(item.name)
    return differing


def _near(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    a, b = ours.flatten().double(), theirs.flatten().double()
    share = _NEAR[ours.element_size()] * dtypes.limits(ours.dtype).eps if ours.is_floating_point() else 0.0
    largest = float(a.abs().nan_to_num(0.0, 0.0).max()) if len(a) else 0.0
    return bool(torch.isclose(a, b, 0.0, share * largest, equal_nan=True).all())
