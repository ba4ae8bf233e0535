"""What a backend holds at a recording's taps: by a build that returns them, by hooks, or from an opened file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.builds import Job
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Case, Function, Values
from difftest.core.runtime import forms, tensors
from difftest.core.runtime.forms import Form, TensorType
from difftest.core.runtime.watch import Watch
from difftest.core.user_code import stateful
from difftest.engine.execution.trials import as_built
from difftest.engine.model.layers import matching
from difftest.engine.model.layers.recording import OUTPUT, Key, NoLayers, Recording, Seen, tapping
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.semantics import operators


class _Taken:
    """Keeps a copy of each tapped tensor, in code that compilers and exporters can trace."""

    def __init__(self) -> None:
        self.tensors: dict[Key, torch.Tensor] = {}
        self.calls: dict[tuple[str, str], int] = {}

    def see(self, path: str, side: str, tensor: torch.Tensor | None) -> None:
        count = self.calls.get((path, side), 0)
        self.calls[path, side] = count + 1
        if tensor is not None:
            self.tensors[path, side, count] = tensor.clone()  # a later call may write into it


class _Tapped(torch.nn.Module):
    """A model that also returns the tensors at `keys`. `taken` must be tapping it."""

    def __init__(self, model: torch.nn.Module, keys: Sequence[Key], taken: _Taken) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self.keys, self.taken = tuple(keys), taken

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        result = self.model(*args, **kwargs)
        found = [self.taken.tensors[key] for key in self.keys]
        self.taken.tensors.clear()
        self.taken.calls.clear()
        return found, result


def of_build(client: ExecutorClient, recording: Recording, case: Case, values: Values) -> Seen:
    """Builds the model once more, with the taps as further outputs. A compiler then fuses less than it did."""
    keys = [tap.key for tap in recording.taps if tap.key[0]]
    target, model, taken = case.calls[0].target, stateful.copy_of(recording.model), _Taken()
    assert isinstance(target, Function)
    tapped = Function(target.name, _Tapped(model, keys, taken), target.buffers)
    case = replace(case, calls=(replace(case.calls[0], target=tapped),))
    ordinary = TensorType(device=recording.tape.device.type)
    expected = [Form((0, index), "Tensor", ordinary) for index in range(len(keys))]
    expected += [replace(form, path=(1, *form.path)) for form in recording.forms]
    with tapping(model, taken.see):
        found = client.call(_build_and_run, case, values, expected)
    ends = [("", OUTPUT, position) for position, form in enumerate(recording.forms) if form.tensor]
    if len(found) != len(keys) + len(ends):
        raise NoLayers(f"with its layers as outputs, it returns {len(found)} tensors and not {len(keys) + len(ends)}")
    return _by_key(recording, dict(zip([*keys, *ends], found, strict=True)))


def _build_and_run(executor: Executor, case: Case, values: Values, expected: Sequence[Form]) -> list[torch.Tensor]:
    backend, device = executor.backend, executor.device
    case = as_built(case, backend).with_inputs(lambda item: replace(item, requires_grad=False))
    with torch.no_grad():
        job = Job(case, lambda: Watch(case, values, device).tensors, forms=expected)
        result = backend.build_alone(job, device).run({0: job.example()})[0]
    return [tensors.snapshot(leaf) for leaf in forms.read(result, expected)[0] if isinstance(leaf, torch.Tensor)]


def of_module(
    client: ExecutorClient, recording: Recording, case: Case, values: Values, module: torch.nn.Module
) -> Seen:
    """The tensors of another module that should compute the same. Submodules go by name, or else by their results."""
    other = replace(case.calls[0], target=Function.of(module))
    found = client.call(_run_tapped, replace(case, calls=(other,)), values, recording.forms)
    named = _by_key(recording, found)
    inner = [index for index, tap in enumerate(recording.taps) if tap.key[0]]
    if 2 * sum(index in named for index in inner) > len(inner):
        return named
    pool = matching.Pool({f"{path} {side} {count}": tensor for (path, side, count), tensor in found.items()})
    return matching.matched(recording, pool)


def _run_tapped(executor: Executor, case: Case, values: Values, expected: Sequence[Form]) -> dict[Key, torch.Tensor]:
    module, taken = operators.callee(case.calls[0].target), _Taken()
    assert isinstance(module, torch.nn.Module)
    given = Watch(case, values, executor.device).tensors
    with torch.no_grad(), tapping(module, taken.see), executor.backend.running(given, patient=True):
        leaves, _ = forms.read(operators.execute(case, given, executor.device), expected)
    ends = {("", OUTPUT, position): leaf for position, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}
    return {key: tensors.snapshot(tensor) for key, tensor in (taken.tensors | ends).items()}


def tensors_of_file(client: ExecutorClient, case: Case, values: Values) -> matching.Pool:
    """Every tensor of the .onnx file that the client runs, for `matching.matched`."""
    return matching.Pool(client.call(_open_file, case, values))


def _open_file(executor: Executor, case: Case, values: Values) -> dict[str, torch.Tensor]:
    assert isinstance(executor.backend, OnnxFile)
    return executor.backend.intermediates(case, values, executor.device)


def _by_key(recording: Recording, found: dict[Key, torch.Tensor]) -> Seen:
    pairs = ((index, tap, found.get(tap.key)) for index, tap in enumerate(recording.taps))
    return {index: tensor for index, tap, tensor in pairs if tensor is not None and tensor.shape == tap.view.shape}
