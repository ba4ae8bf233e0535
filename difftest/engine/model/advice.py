"""What to pass when it is the exporter that refuses a model, so that nothing was compared."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import torch

from difftest.backends import Backend, Onnx
from difftest.core.case import Case
from difftest.core.verdict import Verdict
from difftest.semantics import operators

_FRAME = re.compile(r'File "(?P<file>[^"<]+)", line (?P<line>\d+), in \w+\n\s+(?P<code>.+)')
_LIBRARIES = re.compile(r"-packages/(onnx\w*|sympy)/|/contextlib\.py")
_TORCH_AND_OURS = tuple(f"{folder}/" for folder in (Path(torch.__file__).parent, Path(__file__).parents[2]))
_STAGES = ("torch/onnx/", "torch/export/")
_ON_VALUES = ("GuardOnDataDependentSymNode", "DataDependentOutputException", "Data-dependent")


def on_refusal(backend: Backend, case: Case, verdict: Verdict) -> Iterator[str]:
    """Notes for a verdict whose error came out of `torch.export` or `torch.onnx.export`. Others get none."""
    text = verdict.details
    if not case.own or not (verdict.status == "unsupported" or verdict.kind == "error"):
        return
    if not any(stage in text for stage in _STAGES):
        return
    frames = (frame for frame in _FRAME.finditer(text) if not _LIBRARIES.search(frame["file"]))
    own = [frame for frame in frames if not frame["file"].startswith(_TORCH_AND_OURS)]
    where = " at {file}:{line}: {code}".format(**own[-1].groupdict()) if own else ""
    yield f"nothing was compared: it is the exporter that refuses the model{where}"
    model, given = operators.callee(case.calls[0].target), dict(case.calls[0].kwargs)
    if any(sign in text for sign in _ON_VALUES):
        yield "its Python depends on a tensor's values there; use torch.cond or torch.where, or pass a Python number"
    if isinstance(backend, Onnx) and "No ONNX function found" in text:
        yield "ONNX has no translation for an operator; pass backend=difftest.backends.Onnx(opset=23) for a later set"
    if isinstance(model, torch.nn.Module):
        if model.training:
            yield "it is in training mode; pass model.eval()"
        if any(weight.requires_grad for weight in model.parameters()):
            yield "weights that require gradients are traced in another way; call compare under torch.no_grad()"
        config = getattr(model, "config", None)
        caches = "use_cache" in inspect.signature(model.forward).parameters and getattr(config, "use_cache", False)
        if given.get("use_cache", caches):
            yield 'to leave its cache out, pass kwargs={"use_cache": False}'
        if getattr(config, "_attn_implementation", "eager") != "eager":
            yield 'for attention in plain operators, load it with attn_implementation="eager"'
    if isinstance(backend, Onnx):
        yield 'if you export it in another way, such as with dynamo=False, pass that file as backend="model.onnx"'
