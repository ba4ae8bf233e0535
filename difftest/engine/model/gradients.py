"""Where a model's backward first goes wrong, as far as its weights' gradients tell."""

from collections.abc import Sequence

import torch

from difftest.core.verdict import Accuracy, Cause, Verdict
from difftest.engine.model.tracing import Trace, module_name

_PREFIX = "gradient of "
# An error fades or grows on its way back, so one that is within its budget may still be where the trouble starts.
_FAR_WORSE = 64.0


def cause(model: object, trace: Trace, whole: Verdict) -> tuple[Cause, Sequence[int]] | None:
    """The last module whose weights get a wrong gradient, and the calls from it to the next module with weights.

    The backward runs from the last call to the first, and a wrong step spoils the gradients of all before it.
    """
    if whole.kind != "gradient" or not isinstance(model, torch.nn.Module):
        return None
    owners = {name: name.rpartition(".")[0] for name, _ in model.named_parameters()}
    paths = [call.place.path for call in trace.traced]
    wrong = {
        paths.index(owners[name]): name
        for row in whole.accuracy
        if (name := row.label.removeprefix(_PREFIX)) in owners and owners[name] in paths and _is_wrong(row)
    }
    if not wrong:
        return None
    first = max(wrong)
    path, weighted = paths[first], set(owners.values())
    later = (index for index in range(first, len(paths)) if paths[index] in weighted - {path})
    name = module_name(path, model.get_submodule(path))
    why = f"the gradient of its {wrong[first].rpartition('.')[2]} is wrong, and those of all later layers are right"
    rows = (("layer", f"{name}: {why}"), *trace.rows(first))
    return Cause(name, trace.traced[first].place.source, rows=rows), range(first, next(later, len(paths) - 1) + 1)


def _is_wrong(row: Accuracy) -> bool:
    return row.backend_ulps > _FAR_WORSE * (row.eager_ulps + 4) or row.backend_ulps > 4 * row.budget_ulps
