"""A finding's site: the one piece of the blamed layer that goes wrong, which other operators may share."""

import re
import traceback

import torch

from difftest.backends.base import Backend
from difftest.backends.builds import Job, Retry
from difftest.backends.errors import causes
from difftest.core.finding import Finding
from difftest.core.runtime import tensors
from difftest.core.runtime.children import logged
from difftest.core.verdict import FATAL, VALIDATION

_PYTHON = ("torch.", "onnxscript.", "onnx_ir.")
# Errors of native code, and of checks on any operator's results, pass through a few lines that all operators share.
_SHARED = re.compile(r"torch\._ops\.|torch\._dynamo\.utils\.|torch\._inductor\.runtime\.|.*__torch_dispatch__")


def of(finding: Finding, backend: Backend, device: torch.device, retry: Retry) -> str:
    """Empty where it cannot be told, and the finding then stands alone."""
    case = finding.observed.case
    if case is None or not finding.analysis.blame or finding.kind in (*FATAL, VALIDATION):
        return ""
    scalars = case.steps[-1].scalars
    job = Job(case, lambda: [*tensors.place(case.inputs, finding.observed.sample.values, device).tensors, *scalars])
    with logged(Exception):
        if named := backend.site(finding, job):
            return named
    if finding.kind == "error" and len(case.steps) == 1:
        try:
            backend.build([job], device).run({0: job.example()})
        except Exception as error:
            return raised_in(error)
    # A user's function is built with the user's own caches, which must not be left an altered graph.
    if finding.kind != "error" and not case.own:
        with logged(Exception):
            return backend.bisect(finding, retry)
    return ""


def raised_in(error: BaseException) -> str:
    *_, root = causes(error)
    frames = [frame for frame, _ in traceback.walk_tb(root.__traceback__)]
    site = f"{frames[-1].f_globals.get('__name__')}.{frames[-1].f_code.co_qualname}" if frames else ""
    return site if site.startswith(_PYTHON) and not _SHARED.match(site) else ""
