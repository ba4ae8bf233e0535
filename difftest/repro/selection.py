"""Chooses, among the ways to write a reproducer, the plainest that shows what the finding says."""

import ast
import builtins
import contextlib
import functools
import logging
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, one_thread
from difftest.backends.builds import Job
from difftest.backends.errors import attempt
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.runtime import accelerators, tensors, upstreams, watch
from difftest.core.runtime.watch import Watch
from difftest.core.text import public_names
from difftest.core.text.source import Speller
from difftest.core.tolerances import Tolerances
from difftest.core.user_code import excerpts, loading
from difftest.core.verdict import FATAL, VALIDATION, Evidence
from difftest.repro import description, differences, public_calls, reproducer
from difftest.repro.sides import Facts, Reference, Sides, Style
from difftest.semantics import baseline, declarations, exactness, factorisations, operators, relations, validity
from difftest.semantics.baseline import Subject

_log = logging.getLogger(__name__)
# Running a script costs a build, so only this many are tried.
_MOST_RUNS = 4
_NOT_TRIED = f"{reproducer.SCRIPT} is for {{}} and was not tried; {reproducer.INTERPRETED} runs on any CPU"
_DID_NOT_FAIL = "the script did not fail when it was tried; `difftest replay` still shows the failure"


@dataclass(frozen=True, slots=True)
class Reproducer:
    """What `choose` gives to triage."""

    files: dict[str, bytes]
    caveat: str  # why there are no files, or that the script passed
    calls: tuple[str, ...]  # as people write them, unless they were seen to pass so
    public: bool  # whether a user gets the wrong result from public functions


def choose(finding: Finding, backend: Backend, device: torch.device, tolerances: Tolerances, run: bool) -> Reproducer:
    """`run` allows trying scripts."""
    case, sample, evidence = finding.observed.case, finding.observed.sample, finding.observed.verdict.evidence
    assert case is not None
    traits, static = backend.traits, case.at(-1)
    earlier = [validity.ones(case.at(step)) for step in range(len(case.steps) - 1)]
    facts = Facts(
        str(device), earlier=earlier, autocast=traits.autocast or case.context.autocast, oracle=tolerances.oracle
    )
    styles, spelling = [Style()], dict[str, Speller]()
    if not (finding.kind in FATAL and traits.is_eager):  # running such a case on eager would end this process
        where = tensors.CPU if accelerators.fault(device) else device
        taken = baseline.take(static, sample.values, where, traits.autocast, sample.seed)
        eager, facts.factorisations = taken.eager, factorisations.of(taken)
        facts.single, facts.forms = eager.single, eager.forms
        facts.upstream = {index: upstreams.laid_out(given, sample.seed) for index, given in eager.upstream.items()}
        facts.containers = traits.containers
        facts.gaps = [index for index, out in enumerate(eager.outputs) if out is None and backend.omits_none]
        if evidence.question == "close":
            facts.eager = Subject(evidence.subject, evidence.position).of(eager, sample.values)
        spelling = _spellings(static, finding, where)
        styles = list(_styles(finding, static, facts, where, spelling))

    def chosen(files: dict[str, bytes], caveat: str, style: Style) -> Reproducer:
        style = Style(spelling) if evidence.relation else style  # its script hands the operator itself to the relation
        calls = description.written(finding, style.spell) if style.spelling else ()
        # The author of a kernel for an internal operator is its user.
        return Reproducer(files, caveat, tuple(calls), backend.operators() is not None or _is_public(finding, style))

    tested = backend.related(relations.RELATIONS[evidence.relation]) if evidence.relation else backend
    assert tested is not None
    try:
        script = tested.script(case, device, facts.single)
        # oneDNN, MKL and ATen's reductions choose their kernels by the number of threads.
        threaded = traits.is_eager and not all(map(declarations.is_pointwise, case.ops))
        lines = [*one_thread(device), *script.lines] if threaded else script.lines
        written = [reproducer.write(finding, facts, style, script.imports, lines) for style in styles]
        tried, caveat = reproducer.SCRIPT, ""
        if backend.stands_in_for:
            tried, caveat = reproducer.INTERPRETED, _NOT_TRIED.format(backend.stands_in_for)
            there = replace(facts, device=backend.stands_in_for)
            script = tested.script(case, torch.device(there.device), facts.single)
            for files, style in zip(written, styles, strict=True):
                files[tried] = files[reproducer.SCRIPT]
                files.update(reproducer.write(finding, there, style, script.imports, script.lines))
    except loading.NotImportable as error:
        return chosen({}, f"there is no reproducer, because {error}", styles[0])
    # An operator cannot be defined twice, so a script that defines one is not tried in this process.
    defines = excerpts.Source(ast.parse(written[0][reproducer.SCRIPT]), main=True).defines_operators()
    if not run or finding.observed.verdict.fatal or case.own or defines:
        # The spelling that users write is offered only once it has been seen to fail.
        plain = next(files for files, style in zip(written, styles, strict=True) if not style.spelling)
        return chosen(plain, caveat, styles[0])
    for files, style in zip(written[:_MOST_RUNS], styles, strict=False):
        if _fails(backend, files, finding, tried):
            return chosen(files, caveat, style)
    return chosen(written[-1], caveat if finding.analysis.flaky else _DID_NOT_FAIL, styles[-1])


def _is_public(finding: Finding, style: Style) -> bool:
    case, evidence = finding.observed.case, finding.observed.verdict.evidence
    assert case is not None
    if case.own or case.context.in_source:  # these are written as a user would already
        return True
    # Autograd calls the backward operators for the user.
    ops = [op for op in case.ops if op.startswith("aten.") and "_backward" not in op]
    if len(case.calls) == len(ops) == 1 and evidence.subject == "output" and evidence.position and not case.transform:
        # `torch.native_layer_norm` and its like can be called, but only their first result reaches a user.
        functions = [function for _, function in public_names.candidates(ops[0])]
        if functions and not any(function.__doc__ for function in functions):
            return False
    return set(ops) <= set(style.spelling)


def attachments(finding: Finding, backend: Backend, device: torch.device) -> dict[str, bytes]:
    """What the backend adds for the layer that has the blame. The finding stands without them."""
    case, sample = finding.observed.case, finding.observed.sample
    assert case is not None
    if finding.kind == VALIDATION:  # they hold eager's outputs, and it has none
        return {}
    try:
        first = validity.ones(case.at(0)) if len(case.steps) > 1 else sample.values
        job = Job(case, lambda: tensors.place(case.steps[0].inputs, first, device).tensors)
        taken = baseline.take(case.at(-1), sample.values, device, backend.traits.autocast, sample.seed)
        files = backend.attachments(finding, job, taken.eager.outputs, device)
    except Exception:
        _log.info("%s gets no attachments", finding.id, exc_info=True)
        return {}
    scripts = [] if finding.kind in FATAL else [name for name in files if name.endswith(".py")]
    return {name: data for name, data in files.items() if name not in scripts or _fails(backend, files, finding, name)}


def _styles(
    finding: Finding, static: Case, facts: Facts, device: torch.device, spelling: dict[str, Speller]
) -> Iterator[Style]:
    """The ways to write the reproducer, the most readable first."""
    evidence = finding.observed.verdict.evidence
    reference = _reference(finding, static, facts, device) if evidence.question == "close" else "eager"
    # Where the call itself reports the access, guards around the inputs would only hide it.
    reported = evidence.question in ("call", "backward")
    poisoned = (finding.kind == "memory" and not reported) or _may_be_poison(finding, static)
    if spelling and not evidence.relation:
        yield Style(spelling, reference, poisoned)
    yield Style({}, reference, poisoned)
    if evidence.question != "close":
        return
    if reference != "literal":  # the script may run on another torch, whose reference is wrong too
        yield Style({}, "literal", poisoned)
    if not poisoned:
        yield Style({}, reference, poisoned=True)


def _may_be_poison(finding: Finding, static: Case) -> bool:
    """A read past a view may meet poison that earlier checks left on this heap, and that a new process lacks."""
    actual = finding.observed.verdict.evidence.actual
    is_nan = isinstance(actual, float) and math.isnan(actual)
    has_gaps = not all(item.is_dense for item in static.inputs)
    return is_nan and has_gaps and not finding.observed.features.get("a NaN or infinity")


def _reference(finding: Finding, static: Case, facts: Facts, device: torch.device) -> Reference:
    """The most convincing way for a script to compute the value that the verdict expected."""
    evidence, sides = finding.observed.verdict.evidence, Sides(static, finding.observed.verdict, facts, {})
    exact = exactness.applies(static, finding.observed.sample.values)  # float64 copies would not overlap
    candidates: list[Reference] = ["eager"] if facts.autocast or exact else ["float64", "eager"]
    if static.context.draws:  # the script gives eager what the backend drew, which is not known here
        return "eager"

    def function(*arguments: torch.Tensor) -> Any:
        return operators.execute(static, arguments, device)

    tries = [(reference, 0.0) for reference in candidates]
    if evidence.differences:
        tries = [("differences", step) for step in differences.STEPS]
    for reference, facts.step in tries:
        scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan, "fn": function}
        scope |= {helper.__name__: helper for helper in (static.transform.functions if static.transform else ())}
        scope["inputs"] = lambda: Watch(static, finding.observed.sample.values, device).tensors
        try:
            exec("\n".join(sides.expected(reference)), scope)
            if _is_expected(tensors.snapshot(scope["expected"]), evidence):
                return reference
        except Exception:
            _log.debug("%s cannot use %s as its script's reference", finding.id, reference, exc_info=True)
    return "literal"


def _is_expected(tensor: torch.Tensor, evidence: Evidence) -> bool:
    found = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    found = found if evidence.differences else found[evidence.element]  # differences give only that element
    if not found.is_floating_point():
        return bool(found == torch.tensor(evidence.expected).to(found.dtype))
    wanted = torch.tensor(evidence.expected, dtype=torch.float64).to(found.dtype)
    return bool(torch.isclose(found.double(), wanted.double(), 0, evidence.tolerance / 8, equal_nan=True))


def _spellings(static: Case, finding: Finding, device: torch.device) -> dict[str, Speller]:
    """For each operator, a public spelling in which eager gives the very same outputs, or the same error."""

    def outputs(instead: dict[Any, Any]) -> list[torch.Tensor | None]:
        seen = Watch(static, finding.observed.sample.values, device)
        with torch.random.fork_rng(devices=[]):
            result = operators.execute(static, seen.tensors, device, lambda op: instead.get(op) or operators.callee(op))
        return seen.outcome(result).outputs

    def refusal(instead: dict[Any, Any]) -> str:
        return repr(attempt(outputs, instead))

    atens_refusal, atens_outputs = functools.cache(lambda: refusal({})), functools.cache(lambda: outputs({}))

    def agrees(instead: dict[Any, Any]) -> bool:
        if finding.kind == VALIDATION:
            return refusal(instead) == atens_refusal()
        pairs = zip(outputs(instead), atens_outputs(), strict=True)
        return all(a is b or (a is not None and b is not None and tensors.same_bits(a, b)) for a, b in pairs)

    found: dict[str, Speller] = {}
    for op in () if static.own or static.context.in_source else dict.fromkeys(static.ops):
        for speller in public_calls.spellers(op):
            try:
                if agrees({op: public_calls.as_function(op, speller)}):
                    description.written(finding, Style({op: speller}).spell)  # an argument may be a symbol there
                    found[op] = speller
                    break
            except Exception:
                _log.debug("a public spelling of %s does not take its arguments", op, exc_info=True)
    return found


def _fails(backend: Backend, files: dict[str, bytes], finding: Finding, script: str = reproducer.SCRIPT) -> bool:
    """Runs a script, and says whether it fails in the way that the finding does."""
    case, evidence = finding.observed.case, finding.observed.verdict.evidence
    assert case is not None
    with tempfile.TemporaryDirectory() as folder, _imports_restored():
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        try:
            backend.run_script(Path(folder, script), case)
        except Exception as error:
            if finding.kind == "error":
                return bool(type(error).__name__ == evidence.expected)
            return isinstance(error, AssertionError) or evidence.question == "backward"
        finally:
            watch.clean_memory()
    return False


@contextlib.contextmanager
def _imports_restored() -> Iterator[None]:
    """A script that is tried in this process must not change what other backends import."""
    path, usual = list(sys.path), builtins.__import__
    try:
        yield
    finally:
        sys.path[:], builtins.__import__ = path, usual
