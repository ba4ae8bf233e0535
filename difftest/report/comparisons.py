"""The last lines of a reproducer: one comparison for each question that an oracle asks."""

import decimal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core import dtypes, loading
from difftest.core.case import Case, Values
from difftest.core.finding import Finding
from difftest.report import tensor_text
from difftest.report.tensor_text import Files

# How a script may compute its expected value, the most convincing first. Failing both, it states the value.
REFERENCES = ("float64", "eager")


@dataclass
class Facts:
    """What running the case on eager showed, which the finding does not store."""

    device: str = "cpu"
    single: bool = True
    gaps: Sequence[int] = ()  # outputs that are None in eager and that the backend leaves out
    upstream: dict[int, torch.Tensor] = field(default_factory=dict)
    eager: torch.Tensor | None = None  # the tensor that is compared
    earlier: Sequence[Values] = ()
    autocast: torch.dtype | None = None
    oracle: Any = None


@dataclass(frozen=True, slots=True)
class Manner:
    """One way to write a reproducer."""

    spelling: Mapping[str, str] | None = None  # public names, by operator
    reference: str = "eager"
    poisoned: bool = False


def _fresh(case: Case) -> str:
    return "later()" if len(case.steps) > 1 else "inputs()"


def _pick(facts: Facts, position: int, function: str) -> str:
    if facts.single:
        return ""
    return f"[{position - sum(gap < position for gap in facts.gaps) if function == 'tested' else position}]"


def _result(finding: Finding, facts: Facts, name: str, function: str, arguments: str) -> list[str]:
    """Statements that bind `name` to the tensor that the evidence is about."""
    evidence = finding.verdict.evidence
    if evidence.subject == "gradient":
        return [f"{name} = gradient({function}, {arguments})"]
    if evidence.subject == "input":
        return [f"{function}(*(args := {arguments}))", f"{name} = args[{evidence.position}]"]
    return [f"{name} = {function}(*{arguments}){_pick(facts, evidence.position, function)}"]


def _gradient(position: int | None, facts: Facts, files: Files) -> list[str]:
    lines = ["def gradient(function, args):", "    out = function(*args)"]
    outs, ups = [], []
    for index, upstream in facts.upstream.items():
        out, name = "out" + _pick(facts, index, "fn"), f"upstream{'' if len(facts.upstream) == 1 else index}"
        first = tuple(slice(None) if stride else slice(1) for stride in upstream.stride())
        lines += [f"    {line}" for line in tensor_text.assign(name, upstream[first].contiguous().cpu(), "cpu", files)]
        outs.append(out)
        ups.append(f"{name}.to({out})" + (f".expand_as({out})" if 0 in upstream.stride() else ""))
    wanted = "[a for a in args if getattr(a, 'requires_grad', False)]" if position is None else f"args[{position}]"
    both = [f"[{', '.join(items)}]" if len(items) > 1 else items[0] for items in (outs, ups)]
    return [
        *lines,
        f"    return torch.autograd.grad({both[0]}, {wanted}, {both[1]}, materialize_grads=True)[0]",
        "",
    ]


def expectation(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    """Statements that bind `expected`, after whatever both sides need."""
    evidence, fresh = finding.verdict.evidence, _fresh(case)
    lines = _gradient(evidence.position, facts, files) if evidence.subject == "gradient" else []
    if manner.reference == "literal":
        return lines
    kinds = {item.dtype for item in case.inputs}
    if manner.reference == "eager" or (not any(map(dtypes.inexact, kinds)) and all(i.is_dense for i in case.inputs)):
        return lines + _result(finding, facts, "expected", "fn", fresh)
    wide = "x.to(torch.complex128)" if any(kind.is_complex for kind in kinds) else "x.double()"
    dense = "" if all(item.is_dense for item in case.inputs) else ".contiguous()"
    test = "x.is_complex()" if "complex" in wide else "x.is_floating_point()"
    each = f"{wide}{dense}"
    if len({dtypes.wide(kind) for kind in kinds}) > 1 or not any(map(dtypes.inexact, kinds)):
        each = f"({wide} if {test} else x){dense}" if dense else f"{wide} if {test} else x"
    if case.steps[-1].scalars:
        each = f"({each}) if torch.is_tensor(x) else x"
    lines += _result(finding, facts, "expected", "fn", f"[{each} for x in {fresh}]")
    if (
        facts.eager is not None
        and dtypes.inexact(facts.eager.dtype)
        and facts.eager.dtype is not dtypes.wide(facts.eager.dtype)
    ):
        lines[-1] += f".to({facts.eager.dtype})"
    return lines


def _actual(finding: Finding, case: Case, facts: Facts) -> list[str]:
    fresh = _fresh(case)
    if finding.kind != "nondeterminism":
        return _result(finding, facts, "actual", "tested", fresh)
    return [*_warm_up(fresh), *_result(finding, facts, "actual", "tested", "args")]


def _warm_up(fresh: str) -> list[str]:
    """A call on other values, and then the real ones in the same tensors."""
    return [
        f"args = {fresh}",
        "floats = [x.data[tuple(slice(None if s else 1) for s in x.stride())] for x in args if x.is_floating_point()]",
        "saved = [x.clone() for x in floats]",
        "[x.copy_(value / 2 + 0.25) for x, value in zip(floats, saved)]",
        "first = tested(*args)",
        "[x.copy_(value) for x, value in zip(floats, saved)]",
    ]


def _close(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    evidence, eager = finding.verdict.evidence, facts.eager
    assert eager is not None
    lines = [*expectation(finding, case, facts, manner, files), *_actual(finding, case, facts)]
    whole = evidence.whole is not None and manner.reference != "literal"
    tolerance = evidence.whole if whole and evidence.whole is not None else evidence.tolerance
    index = f"[{', '.join(map(str, evidence.element))}]" if evidence.element and not whole else ""

    def side(name: str) -> str:
        name = f"torch.view_as_real({name})" if eager.is_complex() and index else name
        return name + index + (".float()" if eager.dtype in dtypes.FLOAT8 else "") + ".cpu()" * (facts.device != "cpu")

    expected = side("expected")
    if manner.reference == "literal":
        dtype = torch.float32 if eager.dtype in dtypes.FLOAT8 else eager.dtype.to_real()
        exact = "torch.float64" if dtype.is_floating_point else "torch.int64"
        lines.append(
            f"expected = torch.tensor({evidence.expected!r}, dtype={exact}).to({dtype})  # worked out in float64"
        )
        expected = "expected"
    inexact = dtypes.inexact(eager.dtype)
    options = f"rtol=0, atol={_up(tolerance)}" + (", equal_nan=True" if inexact else "")
    return [*lines, f"torch.testing.assert_close({side('actual')}, {expected}, {options})"]


def _up(tolerance: float) -> str:
    """To two digits, rounded up."""
    if tolerance < 1e-320:
        return "0"
    return f"{float(decimal.Context(prec=2, rounding=decimal.ROUND_UP).create_decimal(repr(tolerance))):.2g}"


def _both(attribute: str) -> Callable[..., list[str]]:
    def compare(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
        ours, theirs = attribute.format("actual"), attribute.format("expected")
        lines = [*expectation(finding, case, facts, Manner(), files), *_actual(finding, case, facts)]
        return [*lines, f"assert {ours} == {theirs}, ({ours}, {theirs})"]

    return compare


def _equal(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    lines = [*expectation(finding, case, facts, Manner(), files), *_actual(finding, case, facts)]
    sides = (
        "actual, expected"
        if finding.verdict.evidence.subject == "input"
        else "torch.as_tensor(actual).item(), expected"
    )
    return [*lines, f"torch.testing.assert_close({sides}, rtol=0, atol=0, equal_nan=True)"]


def _count(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    count = "count = lambda out: len(out) if isinstance(out, (tuple, list)) else 1"
    return [count, f"assert count(tested(*{_fresh(case)})) == count(fn(*{_fresh(case)})) - {len(facts.gaps)}"]


def _sharing(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    evidence = finding.verdict.evidence
    out = "out" + _pick(facts, evidence.position, "fn")
    test = f"{out}.untyped_storage().data_ptr() == args[{evidence.element[0]}].untyped_storage().data_ptr()"
    if evidence.question == "twins":
        test = f"{out}.data_ptr() == out[{evidence.element[0]}].data_ptr()"
    return [
        "def shares_memory(function):",
        f"    out = function(*(args := {_fresh(case)}))",
        f"    return {test}",
        "",
        "assert shares_memory(tested) == shares_memory(fn)",
    ]


def _guards(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    return [
        f"args = {_fresh(case)}",
        f"x = args[{finding.verdict.evidence.position}].detach()",
        "memory = x.new_empty(0).set_(x.untyped_storage())",
        "outside = torch.ones_like(memory, dtype=torch.bool)",
        "for view in (a for a in args if a.untyped_storage().data_ptr() == memory.data_ptr()):",
        "    outside.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(False)",
        "before = memory[outside]",
        "tested(*args)",
        "torch.testing.assert_close(memory[outside], before, rtol=0, atol=0, equal_nan=True)",
    ]


def _kept(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    first = "first" + _pick(facts, finding.verdict.evidence.position, "tested")
    check = f"torch.testing.assert_close({first}, kept, rtol=0, atol=0, equal_nan=True)"
    return [*_warm_up(_fresh(case)), f"kept = {first}.clone()", "tested(*args)", check]


def _rerun(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    call = f"tested(*{_fresh(case)})"
    return [
        "for _ in range(20):",
        f"    torch.testing.assert_close({call}, {call}, rtol=0, atol=0, equal_nan=True)",
    ]


def _distribution(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    runs = max(min(50_000 // max(case.elements, 1), 2000), 8)
    draws = f"[function(*{_fresh(case)}){_pick(facts, 0, 'fn')} for _ in range({runs})]"
    stacked = f"torch.stack({draws})"
    stacked = f"torch.view_as_real({stacked})" if "complex" in str(finding.features["dtype"]) else stacked
    return [
        "def quantiles(function):",
        f"    return {stacked}.flatten().double().nan_to_num().sort().values",
        "",
        "expected, again, actual = quantiles(fn), quantiles(fn), quantiles(tested)",
        "chance = (again - expected).abs().mean() + 0.005 * expected.abs().mean()",
        "assert (actual - expected).abs().mean() <= 5 * chance, (actual.mean(), expected.mean())",
    ]


def _varies(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    call = f"tested(*{_fresh(case)}){_pick(facts, 0, 'tested')}"
    return [
        f"first = {call}",
        f"assert any(not torch.equal({call}, first) for _ in range(100)), 'always the same'",
    ]


def _oracle(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    imports, oracle = loading.script_for(facts.oracle)
    lines = [
        *imports,
        *expectation(finding, case, facts, Manner(None, "float64"), files),
        *_actual(finding, case, facts),
    ]
    return [*lines, f"said = {oracle}(actual, expected.to(actual.dtype))", "assert said is None or said"]


def _backward(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    return [
        *_gradient(None, facts, files),
        f"gradient(fn, {_fresh(case)})",
        f"gradient(tested, {_fresh(case)})",
    ]


def _call(finding: Finding, case: Case, facts: Facts, manner: Manner, files: Files) -> list[str]:
    call = f"tested(*{_fresh(case)})"
    if finding.kind == "hang":
        seconds = finding.verdict.evidence.tolerance
        return ["import faulthandler", f"faulthandler.dump_traceback_later({seconds:g}, exit=True)", call]
    if finding.kind == "crash" and (most := finding.verdict.evidence.expected):
        return [
            "def watch_memory():",
            f"    while int(open('/proc/self/statm').read().split()[1]) * os.sysconf('SC_PAGE_SIZE') < {most}:",
            "        time.sleep(0.01)",
            f"    os.write(2, b'it took more than {most / 2**30:.3g} GiB of memory\\n')",
            "    os._exit(1)",
            "",
            "import os, threading, time",
            "threading.Thread(target=watch_memory, daemon=True).start()",
            call,
        ]
    backward = _backward(finding, case, facts, manner, files)[:-2] if facts.upstream else []
    return [*backward, f"gradient(tested, {_fresh(case)})" if backward else call]


COMPARISONS: dict[str, Callable[[Finding, Case, Facts, Manner, Files], list[str]]] = {
    "close": _close,
    "equal": _equal,
    "count": _count,
    "shape": _both("{}.shape"),
    "dtype": _both("{}.dtype"),
    "strides": _both("{}.stride()"),
    "signs": _both("{}.signbit().tolist()"),
    "alias": _sharing,
    "twins": _sharing,
    "guards": _guards,
    "kept": _kept,
    "rerun": _rerun,
    "distribution": _distribution,
    "varies": _varies,
    "oracle": _oracle,
    "backward": _backward,
    "call": _call,
}
