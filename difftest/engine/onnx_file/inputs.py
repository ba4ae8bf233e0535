"""Reads an .onnx file, and the inputs to run it on: the user's, or made up from what the file declares."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from difftest.core.errors import UsageError, first_line
from difftest.engine.onnx_file.graph import Arrays

ADVICE = "Give real ones with --inputs FILE.npz, as numpy.savez(FILE, NAME=array, ...) writes."
# The sizes to try for an open first axis and for other open axes. Images need more than text does.
_SIZES = ((2, 16), (1, 64), (1, 224))


def model(path: Path) -> onnx.ModelProto:
    """The file with its weights."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        found = onnx.load(path)
    except Exception as error:
        raise UsageError(f"{path} is not an ONNX model, or its weights are missing: {first_line(error)}") from error
    if not found.graph.output:
        raise UsageError(f"{path} is not an ONNX model: it has no graph with outputs")
    if sum(len(item.raw_data) for item in found.graph.initializer) >= onnx.checker.MAXIMUM_PROTOBUF:
        raise UsageError(
            f"{path} has over 2 GB of weights, which one message cannot hold. Cut it with onnx.utils first."
        )
    return found


def _declared(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {item.name for item in model.graph.initializer}
    declared = [item for item in model.graph.input if item.name not in weights]
    for item in declared:
        if not item.type.HasField("tensor_type"):
            raise UsageError(f"the file takes {item.name}, which is not a tensor; only tensors can be inputs")
    return declared


def given(path: Path, model: onnx.ModelProto) -> Arrays:
    """The arrays of an .npz file, by the names of the model's inputs."""
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is not an .npz file of arrays: {first_line(error)}") from error
    names = [item.name for item in _declared(model)]
    if set(names) != arrays.keys():
        raise UsageError(f"the file takes ({', '.join(names)}), but {path} holds ({', '.join(arrays)})")
    return {name: arrays[name] for name in names}


def made_up(model: onnx.ModelProto) -> Iterator[Arrays]:
    """Inputs to try in turn. An integer is a row of the table that it indexes, and otherwise 0 or 1."""
    tables = {item.name: item.dims[0] for item in model.graph.initializer if item.dims}
    gathers = (node for node in model.graph.node if node.op_type == "Gather" and node.input[0] in tables)
    rows: dict[str, int] = {}
    for node in gathers:
        if not any(attribute.i for attribute in node.attribute):  # along the first axis
            rows[node.input[1]] = min(tables[node.input[0]], rows.get(node.input[1], 2**31))
    for batch, other in _SIZES:
        rng, symbols, feed = np.random.default_rng(0), dict[str, int](), {}
        for item in _declared(model):
            shape = []
            for axis, dim in enumerate(item.type.tensor_type.shape.dim):
                fixed = dim.HasField("dim_value") and dim.dim_value >= 0
                name = dim.dim_param or f"{item.name} {axis}"
                shape.append(dim.dim_value if fixed else symbols.setdefault(name, other if axis else batch))
            feed[item.name] = _filled(rng, item, shape, rows.get(item.name))
        yield feed


def _filled(rng: np.random.Generator, item: onnx.ValueInfoProto, shape: list[int], rows: int | None) -> np.ndarray:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(item.type.tensor_type.elem_type)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind not in "iub":
        raise UsageError(f"no inputs can be made up for {item.name}, of {dtype}. {ADVICE}")
    if rows is not None:
        return np.asarray(rng.integers(0, rows, shape), dtype)
    mask = np.asarray(rng.random(shape) < 0.8, dtype)
    mask[(..., slice(1)) if shape else ()] = 1  # a mask that hides a whole row is no input that a model meets
    return mask
