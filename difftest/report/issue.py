"""`issue.md`: a draft for the project whose bug it is. difftest never files it."""

import re

from difftest.core import triggers
from difftest.core.finding import Finding
from difftest.report import findings, reproducer

HEADLINES = {
    "value": "wrong result",
    "nonfinite": "a NaN or infinity is gained or lost",
    "dtype": "wrong dtype",
    "shape": "wrong shape",
    "mutation": "an input is not left as eager leaves it",
    "alias": "memory is not shared as in eager",
    "memory": "it touches memory outside its inputs",
    "gradient": "wrong gradient",
    "nondeterminism": "the result depends on an earlier call",
    "error": "an error on a valid call",
    "crash": "a crash on a valid call",
    "hang": "a hang on a valid call",
}


def tracker(finding: Finding) -> str:
    if " or " not in finding.blame:
        if finding.blame.startswith("ONNX Runtime") or finding.blame.endswith("Provider"):
            return "microsoft/onnxruntime"
        if finding.blame.startswith("the exporter's"):
            return "microsoft/onnxscript"
    return str(finding.setup.get("tracker", ""))


def _code(text: str, language: str = "") -> list[str]:
    fence = "`" * max(3, 1 + max((len(run) for run in re.findall("`+", text)), default=0))
    return [fence + language, text.rstrip(), fence, ""]


def draft(finding: Finding) -> str:
    lines = [f"<!-- A draft for {where}. Search its issues first. -->"] if (where := tracker(finding)) else []
    lines += [f"# {', '.join(finding.ops)} on {finding.backend}: {HEADLINES[finding.kind]}", ""]
    lines += _code("\n".join([*findings.call_text(finding), *findings.input_text(finding), finding.verdict.message]))
    if reproducer.SCRIPT in finding.files:
        lines += ["## Reproducer", "", *_code(finding.files[reproducer.SCRIPT].decode(), "python")]
    scripts = [name for name in finding.files if name.endswith(".py")]
    for name in sorted(set(scripts) - {reproducer.SCRIPT}):
        lines += [f"Or with `{name}` and the attached files:", "", *_code(finding.files[name].decode(), "python")]
    if others := [name for name in finding.files if name not in scripts]:
        lines += [f"Attach: {', '.join(others)}.", ""]
    if finding.verdict.accuracy:
        lines += _accuracy(finding)
    facts = {
        "Triggers": "" if finding.triggers is None else triggers.describe(finding.triggers),
        "Blame": finding.blame and f"{finding.blame}, found by switching off one layer at a time",
        "Site": finding.site,
        "Also met on": ", ".join(finding.also),
        "Standing": ", ".join(findings.standing(finding)),
        "Leeway": ", ".join(f"{key} {value}" for key, value in finding.setup.get("leeway", {}).items()),
        "Note": finding.caveat,
    }
    lines += ["## When it happens", "", *(f"- {name}: {fact}" for name, fact in facts.items() if fact), ""]
    if finding.flaky and finding.batch:
        lines += ["It passed alone, and failed among these calls:", "", *_code("\n".join(finding.batch))]
    lines += ["## Environment", "", *(f"- {name}: {value}" for name, value in finding.environment.items())]
    return "\n".join(lines) + "\n"


def _accuracy(finding: Finding) -> list[str]:
    rows = [
        f"| {row.label} | {row.backend_ulps:.3g} | {row.eager_ulps:.3g} | {row.budget_ulps:.3g} |"
        for row in finding.verdict.accuracy
    ]
    return [
        "## Against float64",
        "",
        "The largest error in ulps, and the most that rounding could explain:",
        "",
        f"| | {finding.backend} | eager | budget |",
        "| --- | --- | --- | --- |",
        *rows,
        "",
        "The budget already allows any order of summation, wider intermediates and any index among ties.",
        "",
    ]
