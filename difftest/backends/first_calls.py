"""Records a call that a backend makes while it builds. A user's first call would be that one, so it is judged too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from difftest.backends.builds import Arguments, Job
from difftest.core.outcome import Outcome
from difftest.core.runtime import tensors, watch
from difftest.core.runtime.watch import Watch


def watched(
    jobs: Sequence[Job], device: torch.device, run: Callable[[Mapping[int, Arguments]], Mapping[int, Any]]
) -> dict[int, Outcome]:
    """Runs every job on its example, and then the backward of those that require gradients."""
    watches = []
    for job in jobs:
        case = job.case.at(0)
        watches.append(Watch(case, tuple(map(tensors.snapshot, job.example()[: len(case.inputs)])), device))
    results = run({slot: [*seen.tensors, *jobs[slot].case.steps[0].scalars] for slot, seen in enumerate(watches)})
    outcomes = {slot: seen.outcome(results[slot], jobs[slot].forms) for slot, seen in enumerate(watches)}
    runs, unlike_eager = [], []
    for job, seen, outcome in zip(jobs, watches, outcomes.values(), strict=True):
        if not (job.case.requires_grad and (outputs := seen.differentiable())):
            continue
        if seen.takes(job.upstream):
            runs.append((seen, outcome, dict(job.upstream)))
        else:  # its backward is still to be built, but there is nothing to compare it with
            runs.append((seen, outcome, {index: torch.ones_like(output) for index, output in outputs.items()}))
            unlike_eager.append(outcome)
    if runs:
        watch.backward(runs)
    for outcome in unlike_eager:
        outcome.gradients = None
    return outcomes
