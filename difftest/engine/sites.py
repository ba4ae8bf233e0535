"""A finding's site: the one piece of the blamed layer that goes wrong, which other operators may share."""

import contextlib
import re
import traceback

import torch

from difftest.backends.base import Backend, Job, causes
from difftest.core import tensors
from difftest.core.finding import Finding

_PYTHON = ("torch.", "onnxscript.", "onnx_ir.")
# Errors of native code, and of checks on any operator's results, pass through a few lines that all operators share.
_SHARED = re.compile(r"torch\._ops\.|torch\._dynamo\.utils\.|torch\._inductor\.runtime\.|.*__torch_dispatch__")


def of(finding: Finding, backend: Backend, device: torch.device) -> str:
    """Empty where it cannot be told, and the finding then stands alone."""
    case = finding.case
    if case is None or not finding.blame or finding.kind in ("crash", "hang"):
        return ""
    scalars = case.steps[-1].scalars
    job = Job(case, lambda: [*tensors.place(case.inputs, finding.sample.values, device).tensors, *scalars])
    with contextlib.suppress(Exception):
        if named := backend.site(finding, job):
            return named
    if finding.kind == "error" and len(case.steps) == 1:
        try:
            backend.build([job], device).run({0: job.example()})
        except Exception as error:
            return raised_in(error)
    return ""


def raised_in(error: BaseException) -> str:
    *_, root = causes(error)
    frames = [frame for frame, _ in traceback.walk_tb(root.__traceback__)]
    site = f"{frames[-1].f_globals.get('__name__')}.{frames[-1].f_code.co_qualname}" if frames else ""
    return site if site.startswith(_PYTHON) and not _SHARED.match(site) else ""
