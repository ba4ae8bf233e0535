"""A finding in one line: the call, what it gave and what was expected."""

import ast
import re
import textwrap
from collections import Counter

from difftest.core.finding import Example, Finding
from difftest.core.text import numbers
from difftest.core.text.printable import printable_line
from difftest.repro import description

# What a title says of each kind, where it has no values to give.
HEADLINES = {
    "value": "gives a wrong result",
    "nonfinite": "gains or loses a NaN or an infinity",
    "dtype": "gives the wrong dtype",
    "shape": "gives the wrong shape",
    "mutation": "does not leave an input as eager does",
    "alias": "does not share memory as eager does",
    "memory": "touches memory that is not its own",
    "gradient": "has a wrong gradient",
    "nondeterminism": "depends on an earlier call",
    "error": "raises",
    "crash": "crashes",
    "hang": "hangs",
    "validation": "is not refused, where eager raises",
}
_BY_QUESTION = {
    "backward": "fails in its backward",
    "distribution": "draws from the wrong distribution",
    "varies": "draws the same numbers every time",
}
_LONGEST_CALL = 90  # characters, in a title
_FEWEST_WORDS = 4  # that make a part of an error a sentence


def of(finding: Finding) -> str:
    """A finding with an everyday example goes by that."""
    if finding.analysis.example:
        return finding.analysis.example.title
    seen, call = finding.observed, _shortened(_one_line(description.calls(finding)))
    where = [call, "" if seen.features["dtype"] == "float32" else f"in {seen.features['dtype']}"]
    where += [f"on {finding.backend}", seen.verdict.evidence.relation.replace("_", " ")]
    if seen.case:
        where += [phrase for phrase in seen.case.context.features() if phrase != "with public names"]
        where.append("after a call with other sizes or numbers" if len(seen.case.steps) > 1 else "")
    return printable_line(" ".join(filter(None, [*where, _outcome(finding)])))


def example(finding: Finding) -> Example:
    lines = (*description.calls(finding), *description.inputs(finding), finding.observed.verdict.message)
    return Example(of(finding), lines)


def _outcome(finding: Finding) -> str:
    evidence, case = finding.observed.verdict.evidence, finding.observed.case
    if finding.kind in ("error", "validation"):
        return f"{HEADLINES[finding.kind]} {evidence.expected or 'an error'}: {_gist(finding.observed.verdict.message)}"
    if evidence.question in _BY_QUESTION:
        return _BY_QUESTION[evidence.question]
    if evidence.actual is None or evidence.question not in ("close", "dtype", "shape"):
        return HEADLINES[finding.kind]
    actual, expected = numbers.pair(evidence.actual, evidence.expected)
    if evidence.question != "close":
        return f"gives {evidence.question} {actual}, expected {expected}"
    if finding.kind == "gradient":
        derivative = f"{case.transform.mode.derivative} derivative" if case and case.transform else "gradient"
        return f"has a {derivative} of {actual}, expected {expected}"
    verb = f"leaves {actual} in an input" if evidence.subject == "input" else f"gives {actual}"
    return f"{verb}, expected {expected}"


def _shortened(call: str) -> str:
    """A long call loses what says least: `torch.`, keywords that only pass an input on, and then its middle."""
    if len(call) > _LONGEST_CALL:
        call = re.sub(r"\btorch\.(?=\w+\()|, (\w+)=\1\d*(?=[,)])", "", call)
    half = _LONGEST_CALL // 2
    return call if len(call) <= _LONGEST_CALL + len("...") else f"{call[:half]}...{call[-half:]}"


def _gist(error: str) -> str:
    """An error's text without the names of the layers that passed it on, each of which ends in a colon."""
    parts = error.split(": ")
    start = max((place for place, part in enumerate(parts) if len(part.split()) >= _FEWEST_WORDS), default=-1)
    return textwrap.shorten(": ".join(parts[start:]), _LONGEST_CALL, placeholder="...")


def _one_line(lines: list[str]) -> str:
    """Statements as one, with each result that is read once written in its place."""
    try:
        statements = ast.parse("\n".join(lines)).body
    except SyntaxError:  # a user's own objects are shown by their `repr`
        return "; ".join(lines)
    statements = [inner for outer in statements for inner in (outer.body if isinstance(outer, ast.With) else [outer])]
    names = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name))
    reads = Counter(node.id for node in names if isinstance(node.ctx, ast.Load))
    # Only the statement before may move, so that writes keep their order.
    kept: list[ast.stmt] = []
    for statement in statements:
        while kept and isinstance(last := kept[-1], ast.Assign) and reads[ast.unparse(last.targets[0])] == 1:
            inliner = _Inliner(ast.unparse(last.targets[0]), last.value)
            statement = inliner.visit(statement)
            if not inliner.done:
                break
            kept.pop()
        kept.append(statement)
    unread = (s.value if isinstance(s, ast.Assign) and not reads[ast.unparse(s.targets[0])] else s for s in kept)
    return "; ".join(map(ast.unparse, unread))


class _Inliner(ast.NodeTransformer):
    """Puts an expression in the place of a name."""

    def __init__(self, name: str, value: ast.expr) -> None:
        self._name, self._value, self.done = name, value, False

    def visit_Name(self, node: ast.Name) -> ast.expr:
        self.done |= node.id == self._name
        return self._value if node.id == self._name else node
