"""Where an .onnx file parts from the model. It cannot be cut, so its tensors are only matched with the model's."""

import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from difftest.backends import onnx_runtime
from difftest.backends.onnx_file import OnnxFile
from difftest.core import dtypes, tensors
from difftest.core.case import Case, Values
from difftest.core.verdict import Cause
from difftest.engine.tracing import Trace
from difftest.semantics import operators

# Two tensors match if they differ by less than this many epsilons of the largest element, by their size in bytes.
# It only pairs tensors up after the budget has found the file wrong, and decides no verdict.
_NEAR = {8: 1000.0, 4: 1000.0, 2: 4.0, 1: 1.0}


def cause(backend: OnnxFile, case: Case, values: Values, trace: Trace, device: torch.device) -> Cause:
    names, found = _agreed(trace, _intermediates(backend, case, values, device)), Cause()
    if (index := _first_difference(trace, names)) is not None:
        last = max((at for at, name in names.items() if name and at < index), default=None)
        agrees = "nothing before it either" if last is None else f"the model's values up to its {names[last]}"
        rows = (*trace.rows(index), ("there", f"no tensor of the file has this result; it has {agrees}"))
        found = Cause(trace.traced[index].place.module, trace.traced[index].place.source, rows=rows)
    if weights := _other_weights(backend, operators.callee(case.calls[0].target)):
        listed = ", ".join(weights[:3]) + f" and {len(weights) - 3} more" * (len(weights) > 3)
        found = replace(found, rows=(*found.rows, ("weights", f"the file has other values for {listed}")))
    return found


def _intermediates(backend: OnnxFile, case: Case, values: Values, device: torch.device) -> dict[str, torch.Tensor]:
    """What each node of the file's main graph gives, with the runtime's optimiser off."""
    import onnx

    model = onnx.load(backend.path)
    sequences = ("Sequence", "Optional", "ZipMap")  # no tensors
    nodes = [node for node in model.graph.node if not any(word in node.op_type for word in sequences)]
    names = {name: node.op_type for node in nodes for name in node.output if name}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "opened.onnx"))
        onnx.save(model, path, save_as_external_data=True, size_threshold=1 << 16)  # a message ends at 2 GB
        session = onnx_runtime.Session(path, onnx_runtime.providers_for(backend.providers, device), device, False)
        found = session(*(values[index] for index in backend.fit(case)))
    return {f"{kind} output {name!r}": tensor for (name, kind), tensor in zip(names.items(), found, strict=True)}


def _agreed(trace: Trace, found: dict[str, torch.Tensor]) -> dict[int, str]:
    """The calls whose result the file has, with its name there; and with none, the calls that lead to those."""
    by_size: dict[int, list[tuple[str, torch.Tensor]]] = {}
    for name, tensor in found.items():
        by_size.setdefault(tensor.numel(), []).append((name, tensor))
    names: dict[int, str] = {}
    for index in reversed(range(len(trace))):
        for value in (trace.value(ref) for ref in trace.graph.readers[index]):
            # A constant would match by chance, and vouch for all that came before it.
            if value is not None and value.numel() and not (value == value.flatten()[0]).all():
                name = next((name for name, other in by_size.get(value.numel(), ()) if _near(value, other)), "")
                names |= {index: name} if name else {}
        if index in names:
            names |= {feeder: "" for feeder in trace.graph.feeders[index] if feeder not in names}
    return names


def _first_difference(trace: Trace, names: dict[int, str]) -> int | None:
    """The first computing call whose result the file lacks, of those that lead to an output."""
    needed = {index for index, readers in enumerate(trace.graph.readers) if trace.graph.outputs & readers.keys()}
    for index in reversed(range(len(trace))):
        needed.update(trace.graph.feeders[index] if index in needed else ())
    fed = [index for index in sorted(needed - names.keys()) if trace.traced[index].computes]
    # What is made from no tensor, such as a mask, is mostly folded into a constant that has no node.
    return next((index for index in fed if trace.traced[index].reads), None)


def _other_weights(backend: OnnxFile, model: object) -> Sequence[str]:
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
            theirs = torch.from_numpy(onnx.numpy_helper.to_array(item).astype("float64"))
            differing += [] if _near(tensors.snapshot(own[item.name]), theirs) else [item.name]
    return differing


def _near(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    a, b = ours.flatten().double(), theirs.flatten().double()
    share = _NEAR[ours.element_size()] * dtypes.limits(ours.dtype).eps if ours.is_floating_point() else 0.0
    largest = float(a.abs().nan_to_num(0.0, 0.0).max()) if len(a) else 0.0
    return bool(torch.isclose(a, b, 0.0, share * largest, equal_nan=True).all())
