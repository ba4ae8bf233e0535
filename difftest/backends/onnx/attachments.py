"""Writes a fault of ONNX Runtime as its maintainers want it: a model and its test data, with no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from difftest.backends.onnx import runtime
from difftest.core import dtypes
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.core.verdict import Evidence

_DATA = "test_data_set_0"  # the layout of ONNX's own tests


def write(
    model: Any,
    inputs: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor | None],
    evidence: Evidence,
    providers: Sequence[str],
    remarks: Sequence[str] = (),
) -> dict[str, bytes]:
    """The files by relative path. `outputs` are eager's; the model has no output where eager gives None."""
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    files = {"model.onnx": model.SerializeToString()}
    present = [output for output in outputs if output is not None]
    for role, items, values in (("input", model.graph.input, inputs), ("output", model.graph.output, present)):
        for index, (item, value) in enumerate(zip(items, values, strict=False)):
            files[f"{_DATA}/{role}_{index}.pb"] = _tensor(item.name, value)
    position = sum(output is not None for output in outputs[: evidence.position])
    script = "".join(f"# {remark}\n" for remark in remarks) + _script(evidence, position, providers)
    return files | {"repro_onnx.py": script.encode()}


def to_array(value: torch.Tensor) -> np.ndarray:
    import ml_dtypes  # which ONNX needs too, for the dtypes that NumPy lacks

    dtype = dtypes.name(value.dtype)
    raw = tensors.snapshot(value).reshape(-1).view(torch.uint8).numpy()
    return raw.view(getattr(ml_dtypes, dtype, dtype)).reshape(tuple(value.shape))


def from_array(array: Any) -> torch.Tensor:
    array = np.asarray(array)
    return tensors.from_bytes(array.tobytes(), getattr(torch, array.dtype.name), array.shape)


def _tensor(name: str, value: torch.Tensor) -> bytes:
    import onnx

    return bytes(onnx.numpy_helper.from_array(to_array(value), name).SerializeToString())


def _script(evidence: Evidence, position: int, providers: Sequence[str]) -> str:
    lines = [
        "from math import inf, nan",
        "from pathlib import Path",
        "import numpy, onnx, onnxruntime",
        "",
        "def load(name):",
        f"    return onnx.numpy_helper.to_array(onnx.load_tensor(str(here / {_DATA!r} / name)))",
        "",
        "here = Path(__file__).parent",
        "session = " + runtime.session_text("str(here / 'model.onnx')", providers),
        "feed = {item.name: load(f'input_{index}.pb') for index, item in enumerate(session.get_inputs())}",
    ]
    if evidence.question == "call":
        if evidence.tolerance:  # a hang, and this is how long to wait for it
            lines += ["import faulthandler", f"faulthandler.dump_traceback_later({evidence.tolerance:g}, exit=True)"]
        return "\n".join([*lines[1:], "session.run(None, feed)", ""])
    lines.append(f"actual, eager = session.run(None, feed)[{position}], load('output_{position}.pb')")
    lines.append("assert (actual.dtype, actual.shape) == (eager.dtype, eager.shape), (actual, eager)")
    if evidence.question == "close":
        element, expected = f"actual[{evidence.element}].item()", literals.to_python(evidence.expected)
        lines.append(f"expected = {expected}  # the reference's value at the worst element")
        lines.append(
            f"numpy.testing.assert_allclose({element}, expected, rtol=0, atol={evidence.tolerance:.3g})"
            if isinstance(evidence.expected, float)
            else f"assert abs({element} - expected) <= {int(evidence.tolerance)}, {element}"
        )
    return "\n".join([*lines, ""])
