"""The two sides that a reproducer compares: the statements that compute `expected` and `actual`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from difftest.core import dtypes
from difftest.core.case import Call, Case, Values
from difftest.core.runtime import tensors
from difftest.core.runtime.forms import Form, subscripts
from difftest.core.text import source
from difftest.core.verdict import Verdict
from difftest.repro import differences, tensor_text
from difftest.semantics.factorisations import Factorisation

# Where `expected` comes from: eager on float64 inputs, eager on the same inputs, differences of the float64
# forward, or a number written in the script.
Reference = Literal["float64", "eager", "differences", "literal"]


@dataclass
class Facts:
    """What a reproducer needs and the finding does not store. `selection` gathers it by running the case on eager."""

    device: str = "cpu"
    single: bool = True  # whether the call returns one value rather than a container
    gaps: Sequence[int] = ()  # outputs that are None in eager and that the backend leaves out
    upstream: dict[int, torch.Tensor] = field(default_factory=dict)
    eager: torch.Tensor | None = None  # eager's version of the tensor that is compared
    earlier: Sequence[Values] = ()  # values for the steps before the last
    autocast: torch.dtype | None = None
    oracle: Any = None
    factorisations: Sequence[Factorisation] = ()
    forms: Sequence[Form] = ()  # of eager's outputs
    containers: bool = True  # whether the backend returns eager's containers, rather than a flat sequence
    step: float = 0.0  # for differences


@dataclass(frozen=True, slots=True)
class Style:
    """One way to write a reproducer. `selection` tries several, the most readable first."""

    spelling: Mapping[str, source.Speller] = field(default_factory=dict)  # public ones, by operator
    reference: Reference = "eager"
    poisoned: bool = False  # whether the memory around the inputs holds poison

    def spell(self, call: Call, arguments: list[str]) -> str:
        return self.spelling.get(str(call.target), source.spell)(call, arguments)


class Sides:
    """Writes the statements that the comparisons share. In a script, `fn` runs on eager and `tested` on the backend."""

    def __init__(self, case: Case, verdict: Verdict, facts: Facts, files: tensor_text.Files) -> None:
        self.case, self.facts, self._files = case, facts, files
        self.kind, self.evidence = verdict.kind, verdict.evidence
        self.inputs = "later()" if len(case.steps) > 1 else "inputs()"  # makes the arguments of the failing step

    def subscript(self, position: int, function: str) -> str:
        """The subscripts that pick an output out of what `function` returns."""
        facts = self.facts
        if facts.single:
            return ""
        if position < len(facts.forms) and (facts.containers or function != "tested"):
            return subscripts(facts.forms[position].path)
        return f"[{position - sum(gap < position for gap in facts.gaps) if function == 'tested' else position}]"

    def both(self, reference: Reference = "eager") -> list[str]:
        """Statements that bind `expected` and then `actual`."""
        if self.kind == "nondeterminism":
            return [*self.expected(reference), *self.warm_up(), *self._bind("actual", "tested", "args")]
        return [*self.expected(reference), *self.after_earlier_calls(self._bind("actual", "tested", self.inputs))]

    def expected(self, reference: Reference) -> list[str]:
        """Statements that define what both sides need, and bind `expected` unless it is to be a literal."""
        lines = self.gradient_function(self.evidence.position) if self.evidence.subject == "gradient" else []
        if reference == "literal":
            return lines
        if reference == "differences":
            return [*lines, *self._differences()]
        if reference == "eager" or (widened := _widened(self.case)) is None:
            return lines + self._bind("expected", "fn", self.inputs)
        lines += self._bind("expected", "fn", f"[{widened} for x in {self.inputs}]")
        if (eager := self.facts.eager) is not None and eager.dtype is not dtypes.wide(eager.dtype):
            lines[-1] += f".to({eager.dtype})"
        return lines

    def _differences(self) -> list[str]:
        body, outs, ups = self._upstreams()
        terms = (f"({out}.conj() * {up}).real.sum()" for out, up in zip(outs, ups, strict=True))
        wide, weighted = f"[{_widened(self.case)} for x in {self.inputs}]", [*body, f"return {' + '.join(terms)}"]
        facts, is_complex = self.facts, self.facts.eager is not None and self.facts.eager.is_complex()
        return differences.expected(self.case, self.evidence, len(facts.forms), wide, weighted, facts.step, is_complex)

    def _upstreams(self) -> tuple[list[str], list[str], list[str]]:
        """The statements that make the upstream gradients, and the expressions for each output and its gradient."""
        body: list[str] = []
        outs, ups = [], []
        for index, upstream in self.facts.upstream.items():
            out = "out" + self.subscript(index, "fn")
            name = "upstream" if len(self.facts.upstream) == 1 else f"upstream{index}"
            values = tensors.unexpanded(upstream, upstream.stride()).contiguous().cpu()
            if 0 in upstream.stride() or (upstream.is_contiguous() and not upstream.storage_offset()):
                body += tensor_text.assign(name, values, "cpu", self._files)
            else:  # on the device, since moving it would lose its gaps
                items, held = tensors.describe([(name, upstream)])
                body += tensor_text.inputs(items, [name], held, self.facts.device, False, self._files)
            outs.append(out)
            ups.append(f"{name}.to({out})" + (f".expand_as({out})" if 0 in upstream.stride() else ""))
        return body, outs, ups

    def _bind(self, name: str, function: str, arguments: str) -> list[str]:
        """Statements that bind `name` to the tensor that the evidence is about."""
        if self.evidence.subject == "gradient":
            return [f"{name} = gradient({function}, {arguments})"]
        if self.evidence.subject == "input":
            return [f"{function}(*(args := {arguments}))", f"{name} = args[{self.evidence.position}]"]
        return [f"{name} = {function}(*{arguments}){self.subscript(self.evidence.position, function)}"]

    def gradient_function(self, position: int | None, keeps_upstream: bool = False) -> list[str]:
        """Defines `gradient`, which differentiates by one input, or by all of them if `position` is None.

        With `keeps_upstream`, it asserts that the backward leaves the upstream gradients as they were.
        """
        body, (made, outs, ups) = ["out = function(*args)"], self._upstreams()
        if self.evidence.late_write:
            kind, place = self.evidence.late_write
            target = f"args[{place}]" if kind == "input" else "out" + self.subscript(place, "fn")
            body += ["if function is tested:  # its backward must now raise, or stay right"]
            body += [f"    {target}.detach().zero_()"]
        body += made
        by = "[a for a in args if getattr(a, 'requires_grad', False)]" if position is None else f"args[{position}]"
        outputs, upstreams = (f"[{', '.join(items)}]" if len(items) > 1 else items[0] for items in (outs, ups))
        if keeps_upstream:
            body += [
                f"given = [{', '.join(ups)}]",
                "before = [gradient.clone() for gradient in given]",
                f"torch.autograd.grad({outputs}, {by}, given, materialize_grads=True)",
                "torch.testing.assert_close(given, before, rtol=0, atol=0)",
            ]
        else:
            body.append(f"return torch.autograd.grad({outputs}, {by}, {upstreams}, materialize_grads=True)[0]")
        return ["def gradient(function, args):", *(f"    {line}" for line in body), ""]

    def after_earlier_calls(self, call: list[str]) -> list[str]:
        """Repeats a call as many times as a new build gets it right, and then once more."""
        earlier = [*call[:-1], f"{call[-1]}  # this call is still right"]
        return [line for _ in range(self.evidence.earlier_calls) for line in earlier] + call

    def warm_up(self) -> list[str]:
        """Calls the backend on other values, and then puts the real values back in the same tensors."""
        return [
            f"args = {self.inputs}",
            "floats = [x.data[tuple(slice(None if s else 1) for s in x.stride())] "
            "for x in args if x.is_floating_point()]",
            "saved = [x.clone() for x in floats]",
            "[x.copy_(value / 2 + 0.25) for x, value in zip(floats, saved)]",
            "first = tested(*args)",
            "[x.copy_(value) for x, value in zip(floats, saved)]",
        ]


def _widened(case: Case) -> str | None:
    """The expression that makes the argument `x` dense and of double precision. None if no argument needs it."""
    wide = {dtypes.wide(item.dtype) for item in case.inputs}
    inexact, dense = any(map(dtypes.inexact, wide)), all(item.is_dense for item in case.inputs)
    if dense and not inexact:
        return None
    text, test = "x.double()", "x.is_floating_point()"
    if torch.complex128 in wide:
        text, test = "x.to(torch.complex128)", "x.is_complex()"
    if len(wide) > 1 or not inexact:
        text = f"{text} if {test} else x" if dense else f"({text} if {test} else x)"
    if not dense:
        text += ".contiguous()"
    return f"({text}) if torch.is_tensor(x) else x" if case.steps[-1].scalars else text
