"""`issue.md`: a draft for the project whose bug it is. difftest never files it."""

import re
from dataclasses import astuple

from difftest.core import triggers
from difftest.core.finding import Finding
from difftest.core.text.printable import printable, printable_line
from difftest.core.verdict import FATAL
from difftest.repro import description, reproducer

HEADLINES = {
    "value": "wrong result",
    "nonfinite": "a NaN or infinity is gained or lost",
    "dtype": "wrong dtype",
    "shape": "wrong shape",
    "mutation": "an input is not left as eager leaves it",
    "alias": "memory is not shared as in eager",
    "memory": "it touches memory that is not its own",
    "gradient": "wrong gradient",
    "nondeterminism": "the result depends on an earlier call",
    "error": "an error on a valid call",
    "crash": "a crash on a valid call",
    "hang": "a hang on a valid call",
    "validation": "an invalid call is not refused",
}
_ACCURACY = """## Against float64

The largest error in ulps, and the most that rounding could explain:

| | {backend} | eager | budget |
| --- | --- | --- | --- |
{rows}

The budget already allows any order of summation, wider intermediates and any index among ties.
"""


def _tracker(finding: Finding) -> str:
    """The repository that the bug belongs to: the blamed layer's, if that is certain, and otherwise the backend's."""
    blame = finding.analysis.blame
    if " or " not in blame:
        if blame.startswith("ONNX Runtime") or blame.endswith("Provider"):
            return "microsoft/onnxruntime"
        if blame.startswith("the exporter's"):
            return "microsoft/onnxscript"
    return str(finding.observed.setup.get("tracker", ""))


def _code(text: str, language: str = "") -> list[str]:
    text = printable(text)
    fence = "`" * max(3, 1 + max((len(run) for run in re.findall("`+", text)), default=0))
    return [fence + language, text.rstrip(), fence, ""]


def _script(content: bytes) -> list[str]:
    return _code(content.decode(errors="backslashreplace"), "python")


def _prose(text: str) -> str:
    """The text on one line, escaped so that nothing starts a tag, a link or an image."""
    return re.sub(r"<(?=[A-Za-z/!?])|\](?=\()", r"\\\g<0>", printable_line(text))


def draft(finding: Finding) -> str:
    observed, analysis, verdict = finding.observed, finding.analysis, finding.observed.verdict
    lines = [f"<!-- A draft for {where}. Search its issues first. -->"] if (where := _tracker(finding)) else []
    lines += [_prose(f"# {', '.join(observed.ops)} on {finding.backend}: {HEADLINES[finding.kind]}"), ""]
    lines += _code("\n".join([*description.calls(finding), *description.inputs(finding), verdict.message]))
    if verdict.details.strip():
        heading = "Last output" if finding.kind in FATAL else "The whole error"
        lines += [f"## {heading}", "", *_code(verdict.details)]
    if reproducer.SCRIPT in analysis.files:
        lines += ["## Reproducer", "", *_script(analysis.files[reproducer.SCRIPT])]
    for name in sorted(name for name in analysis.files if name.endswith(".py") and name != reproducer.SCRIPT):
        lines += [f"Or with `{name}` and the attached files:", "", *_script(analysis.files[name])]
    if others := [name for name in analysis.files if not name.endswith(".py")]:
        lines += [f"Attach: {', '.join(others)}.", ""]
    if verdict.accuracy:
        rows = ("| {} | {:.3g} | {:.3g} | {:.3g} |".format(*astuple(row)) for row in verdict.accuracy)
        lines.append(_ACCURACY.format(backend=finding.backend, rows="\n".join(rows)))
    facts = {
        "Triggers": "" if analysis.triggers is None else triggers.describe(analysis.triggers),
        "Blame": analysis.blame and f"{analysis.blame}, found by switching off one layer at a time",
        "Site": analysis.site,
        "Also met on": ", ".join(finding.standing.also),
        "Standing": ", ".join(description.tags(finding)),
        "Tolerances": ", ".join(f"{key} {value}" for key, value in observed.setup.get("leeway", {}).items()),
        "Note": "; ".join(filter(None, (*verdict.notes, analysis.caveat))),
    }
    lines += ["## When it happens", "", *(f"- {name}: {_prose(fact)}" for name, fact in facts.items() if fact), ""]
    if analysis.flaky and analysis.batch:
        lines += ["It passed alone, and failed among these calls:", "", *_code("\n".join(analysis.batch))]
    lines += ["## Environment", "", *(f"- {name}: {value}" for name, value in observed.environment.items())]
    return printable("\n".join(lines) + "\n")
