"""Eager PyTorch itself."""

from collections.abc import Callable
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Job
from difftest.backends.kernels import Kernels
from difftest.core.case import Case
from difftest.core.traits import Traits
from difftest.core.transform import MODES


class Eager(Backend):
    """Eager PyTorch, judged against float64 and by relations, with no allowance for its own error."""

    name = "eager"
    traits = Traits(is_eager=True, containers=True, transforms=frozenset(MODES))
    tracker = "pytorch/pytorch"

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        return job.function(device)

    def related(self, relation: Callable[..., Any]) -> Backend | None:
        return Kernels({}).related(relation)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        return Script(["tested = fn"])
