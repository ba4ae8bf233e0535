"""A test of any backend against the protocol, for the test suites of those who write one."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends import registry
from difftest.backends.base import Backend
from difftest.backends.builds import Build, Job
from difftest.core.case import Call, Case, InputRef, Step, Values
from difftest.core.errors import UsageError, first_line
from difftest.core.runtime import internals, tensors
from difftest.core.text import literals, source
from difftest.core.user_code.loading import NotImportable
from difftest.semantics.own_operators import definitions

_log = logging.getLogger(__name__)
# Elementwise and binary, so that any two tensors of one shape are valid arguments.
_PLAIN = ("aten.add.Tensor", "aten.mul.Tensor", "aten.sub.Tensor", "aten.logaddexp.default", "aten.maximum.default")
# Accuracy is for the oracles to judge. This only tells one case's result from another's.
_TOLERANCE = 2e-2


def check_protocol(
    backend: Backend | str, *, example: tuple[Any, Sequence[Any]] | None = None, device: str | torch.device = "cpu"
) -> list[str]:
    """Raise `AssertionError`, naming the rule, unless the backend builds, runs and scripts cases as its traits say.

    `example` is an operator and its arguments, for a backend that has no plain binary operator such as `add`.
    Returns the names of the traits that were put to the test: those that it claims, and has an operator to show.
    """
    tested, where = registry.coerce(backend), torch.device(device)
    tested.available(where)
    tested.prepare(where)
    _declarations(tested)
    first, *others = _plain_probes(tested, where) if example is None else [_Probe.of(where, *example)]
    _building(tested, [first, *others])
    _scripting(tested, first)
    shown = []
    for trait, probe, check in _trait_probes(first, example is None):
        if getattr(tested.traits, trait) and _has(tested, probe.case):
            try:
                if check(tested, probe):
                    shown.append(trait)
            except Exception as error:
                if isinstance(error, AssertionError) or not tested.declines(error):
                    raise AssertionError(f"{tested.name} claims the trait {trait}, but: {error}") from error
                _log.info("%s declined the test of the trait %s: %s", tested.name, trait, error)
    return shown


@dataclass(frozen=True)
class _Probe:
    """A small case with its values, on which a backend is compared with eager."""

    case: Case
    values: Values
    device: torch.device

    @classmethod
    def of(cls, device: torch.device, op: Any, args: Sequence[Any]) -> "_Probe":
        given: list[tuple[str, torch.Tensor]] = []

        def leaf(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            given.append((f"x{len(given)}", value))
            return InputRef(len(given) - 1)

        call = Call(str(op), literals.map_leaves(leaf, args))
        inputs, values = tensors.describe(given)
        return cls(Case.single(call, inputs), values, device)

    def arguments(self) -> list[torch.Tensor]:
        return tensors.place(self.case.inputs, self.values, self.device).tensors

    def job(self) -> Job:
        results = tensors.flatten(self.eager(*self.arguments()))
        return Job(self.case, self.arguments, [leaf.dtype for leaf in results if isinstance(leaf, torch.Tensor)])

    @property
    def eager(self) -> Callable[..., Any]:
        return Job(self.case, self.arguments).function(self.device)


def _pair(*shape: int) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(sum(shape))
    return [torch.rand(shape, generator=generator) + 1 for _ in range(2)]


def _has(backend: Backend, case: Case) -> bool:
    own = backend.operators()
    return (own is None or set(case.ops) <= set(own)) and backend.wants(case)


def _plain_probes(backend: Backend, device: torch.device) -> list[_Probe]:
    probes = (_Probe.of(device, op, _pair(2, 3 + i)) for i, op in enumerate(_PLAIN))
    if found := [probe for probe in probes if _has(backend, probe.case)]:
        return found[:2]
    raise UsageError(f"{backend.name} has none of {', '.join(_PLAIN)}; give example=(operator, arguments)")


def _require(condition: object, backend: Backend, rule: str) -> None:
    if not condition:
        raise AssertionError(f"{backend.name} breaks the protocol: {rule}")


def _close(actual: Any, expected: Any) -> bool:
    ours, theirs = ([leaf for leaf in tensors.flatten(result) if leaf is not None] for result in (actual, expected))
    return len(ours) == len(theirs) and all(
        isinstance(a, torch.Tensor)
        and (a.shape, a.dtype) == (b.shape, b.dtype)
        and torch.allclose(a.cpu(), b.cpu(), _TOLERANCE, _TOLERANCE)
        for a, b in zip(ours, theirs, strict=True)
    )


def _declarations(backend: Backend) -> None:
    _require(min(backend.traits.batch, backend.traits.value_sets) > 0, backend, "batch and value_sets are positive")
    _require(backend.declines(NotImplementedError()), backend, "`declines` is true of NotImplementedError")
    _require(not backend.declines(RuntimeError("a fault")), backend, "`declines` is false of an unknown error")
    _require(not isinstance(backend.packages, str), backend, "`packages` is a collection of names, not one name")
    if layers := backend.layers():
        rule = "each of `layers` but the last has a backend without it, and the last has None"
        _require(layers[-1][1] is None and all(isinstance(rest, Backend) for _, rest in layers[:-1]), backend, rule)


def _building(backend: Backend, probes: Sequence[_Probe]) -> None:
    def served(build: Build, asked: dict[int, _Probe], rule: str) -> None:
        given = {slot: probe.arguments() for slot, probe in asked.items()}
        results = build.run(given)
        _require(set(results) == set(asked), backend, "`run` answers for the slots asked for, and no others")
        for slot, probe in asked.items():
            _require(_close(results[slot], probe.eager(*probe.arguments())), backend, rule)

    build = backend.build([probe.job() for probe in probes], probes[0].device)
    served(build, dict(enumerate(probes)), "each slot of a build gives its own case's results")
    halved = replace(probes[-1], values=tuple(v / 2 if v.is_floating_point() else v for v in probes[-1].values))
    served(build, {len(probes) - 1: halved}, "a build runs on new values, not on its example's")
    _require(not isinstance(build.notes(0), str), backend, "`notes` is a collection of notes, not one note")
    served(backend.build_alone(probes[0].job(), probes[0].device), {0: probes[0]}, "`build_alone` gives its results")


def _scripting(backend: Backend, probe: _Probe) -> None:
    case, device, expected = probe.case, probe.device, probe.eager(*probe.arguments())
    try:
        script = backend.script(case, device, isinstance(expected, torch.Tensor))
    except NotImportable as error:
        raise AssertionError(f"{backend.name} breaks the protocol: it writes no script, because {error}") from error
    ours = [*script.imports, *script.lines]
    _require(not re.search(r"\b(import|from) difftest\b", "\n".join(ours)), backend, "a script does without difftest")
    given = (f"torch.tensor({v.tolist()}, dtype={v.dtype}, device={str(device)!r})" for v in probe.values)
    lines = ["from math import inf, nan", "import torch", *script.imports]
    lines += [line for op in case.ops for own in definitions(op) for line in source.copy_of(own)]
    lines += [*source.definition(case, "fn", str(device)), f"def inputs(): return ({', '.join(given)},)", *script.lines]
    options = f"rtol={_TOLERANCE}, atol={_TOLERANCE}, check_device=False"
    lines.append(f"torch.testing.assert_close(tested(*inputs()), fn(*inputs()), {options})")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "repro.py")).write_text("\n".join(lines))
        try:
            backend.run_script(path, case)
        except Exception as error:
            rule = f"a script binds `tested` to its version of `fn`, but this one gave {first_line(error)}"
            raise AssertionError(f"{backend.name} breaks the protocol: {rule}\n" + "\n".join(lines)) from error


def _trait_probes(first: _Probe, plain: bool) -> Iterator[tuple[str, _Probe, Callable[[Backend, _Probe], bool]]]:
    device, op = first.device, first.case.ops[0]
    wanting = first.case.with_inputs(lambda item: replace(item, requires_grad=item.dtype.is_floating_point))
    yield "gradients", replace(first, case=wanting), _gradients
    yield "mutation", _Probe.of(device, "aten.add_.Tensor", _pair(2, 3)), _mutation
    yield "aliasing", _Probe.of(device, "aten.t.default", _pair(2, 3)[:1]), _aliasing
    if plain:
        x, y = _pair(3, 4)
        yield "strides", _Probe.of(device, op, [x.t()[1:], y[:1, :3].expand(3, 3)]), _strides
        yield "dynamic", first, _dynamic


def _once(backend: Backend, probe: _Probe) -> tuple[list[torch.Tensor], Any]:
    given = probe.arguments()
    return given, backend.build([probe.job()], probe.device).run({0: given})[0]


def _expect(condition: object, otherwise: str) -> bool:
    if not condition:
        raise AssertionError(otherwise)
    return True


def _strides(backend: Backend, probe: _Probe) -> bool:
    wrong = "its result is wrong for a transposed and an expanded input"
    return _expect(_close(_once(backend, probe)[1], probe.eager(*probe.values)), wrong)


def _mutation(backend: Backend, probe: _Probe) -> bool:
    return _expect(_close(_once(backend, probe)[0][0], probe.eager(*probe.arguments())), "add_ leaves its input alone")


def _aliasing(backend: Backend, probe: _Probe) -> bool:
    given, result = _once(backend, probe)
    shared = internals.storage_id(tensors.flatten(result)[0]) == internals.storage_id(given[0])
    return _expect(shared, "the result of t shares no memory with its input")


def _gradients(backend: Backend, probe: _Probe) -> bool:
    def of(given: Sequence[torch.Tensor], result: Any) -> Any:
        leaves = [tensor for tensor in given if tensor.requires_grad]
        return torch.autograd.grad(tensors.flatten(result)[0].square().sum(), leaves, materialize_grads=True)

    given, result = _once(backend, probe)
    if not backend.claims_gradients(outputs := tensors.flatten(result)[:1]):
        return False
    _expect(outputs[0].requires_grad, "its result has no backward")
    again = probe.arguments()
    return _expect(_close(of(given, result), of(again, probe.eager(*again))), "its gradients are wrong")


def _dynamic(backend: Backend, probe: _Probe) -> bool:
    later = _Probe.of(probe.device, probe.case.ops[0], _pair(5, 7))
    case = replace(probe.case, steps=(*probe.case.steps, Step(later.case.inputs)))
    build = backend.build([replace(probe.job(), case=case)], probe.device)
    results = [_close(build.run({0: step.arguments()})[0], step.eager(*step.arguments())) for step in (probe, later)]
    return _expect(all(results), "one build does not serve two sizes")
