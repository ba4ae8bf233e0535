"""For a failure that no traced call shows: the innermost module that fails alone, with its weights and its Python."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from difftest.core.case import Case, Function, Values
from difftest.core.runtime import internals
from difftest.core.runtime.watch import Watch
from difftest.core.verdict import Verdict, same_kind
from difftest.engine.model.tracing import module_name
from difftest.semantics import operators
from difftest.strategies import examples

_Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class Descent:
    """Judges submodules from the outside in, for `Diagnosis`. `name` and `verdict` are of the innermost so far."""

    def __init__(self, judge: Callable[[Case, Values], Verdict], whole: Verdict) -> None:
        self._judge, self.verdict, self.name = judge, whole, ""

    def search(self, case: Case, values: Values, device: torch.device) -> None:
        root = operators.callee(case.calls[0].target)
        if not isinstance(root, torch.nn.Module):
            return
        calls, parent = _first_calls(root, case, values, device), ""
        modules = dict(root.named_modules())
        # In the order in which they began, so a module comes before those inside it.
        for path, (args, kwargs) in calls.items():
            above = [other for other in calls if path.startswith(f"{other}.")]
            if path and max(above, key=len, default="") == parent:
                verdict = self._judge(*examples.case_of(Function.of(modules[path]), args, kwargs))
                if verdict.status == "fail" and same_kind(verdict.kind, self.verdict.kind):
                    parent, self.name, self.verdict = path, module_name(path, modules[path]), verdict


def _first_calls(root: torch.nn.Module, case: Case, values: Values, device: torch.device) -> dict[str, _Arguments]:
    paths, calls = {module: path for path, module in root.named_modules()}, dict[str, _Arguments]()

    def kept(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return copy.copy(leaf)
        return leaf.detach().clone().requires_grad_(leaf.requires_grad and case.requires_grad)

    def note(module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if paths[module] not in calls:
            calls[paths[module]] = internals.tree_map(kept, (args, kwargs))

    hooks = [module.register_forward_pre_hook(note, with_kwargs=True) for module in paths]
    try:
        operators.execute(case, Watch(case, values, device).tensors, device)
    finally:
        for hook in hooks:
            hook.remove()
    return calls
