"""What a verdict says about a wrong layer: its evidence, one of its calls, and the weights that differ."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from difftest.core.user_code import pairing
from difftest.core.verdict import Cause
from difftest.engine.model import file_matching
from difftest.engine.model.layers.study import Study
from difftest.engine.model.tracing import Trace


def in_layer(study: Study, index: int, trace: Trace, among: Sequence[int]) -> Cause:
    """A wrong layer with one of its calls: for a file the first whose result it lacks, and otherwise the last."""
    found = file_matching.cause(trace, study.pool, among) if study.pool else Cause()
    computing = [at for at in among if trace.traced[at].computes] or among
    if not found.rows and computing:
        found = Cause(source=trace.traced[computing[-1]].place.source, rows=tuple(trace.rows(computing[-1])))
    return replace(found, module=study.rows[index].module, rows=(*study.evidence(index), *found.rows))


def reads_weights(model: object, trace: Trace, among: Sequence[int]) -> bool:
    names = model.state_dict() if isinstance(model, torch.nn.Module) else ()
    return not {name.rpartition(".")[0] for name in names}.isdisjoint(trace.traced[at].place.path for at in among)


def other_values(model: torch.nn.Module, kernel: torch.nn.Module) -> list[str]:
    ours, theirs = pairing.state_of(model), pairing.state_of(kernel)
    return [name for name in ours if name in theirs and not pairing.same_values(ours[name], theirs[name])]


def weights_row(holder: str, names: Sequence[str]) -> list[tuple[str, str]]:
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return [("weights", f"the {holder} has other values for {listed}")] if names else []
