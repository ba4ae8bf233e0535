"""`issue.md`: a draft for the project whose bug it is, in its tracker's own form. difftest never files it."""

import re
from collections.abc import Iterator

from difftest.core import ranks
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.core.text.printable import printable, printable_line
from difftest.core.verdict import FATAL
from difftest.repro import description, reproducer, tensor_text, titles
from difftest.repro.comparisons import PYTORCH

_RUNTIME = "microsoft/onnxruntime"
_YOUR_COMMENT = "<!-- Say here, in your own words, why this matters and what you have checked. -->"
_BY_A_TOOL = "#### Written by a tool: the fuzzer difftest"
_EXTREME = "It was seen only with very large or non-finite values, and maintainers often close such reports."


def draft(finding: Finding) -> str:
    tracker = _tracker(finding)
    sections = {PYTORCH: _for_pytorch, _RUNTIME: _for_runtime}.get(tracker, _for_any)(finding)
    lines = [f"<!-- A draft for {tracker}. Search its issues first. -->"] if tracker else []
    lines += [f"<!-- {advice} -->" for advice in _advice(finding, tracker)]
    lines += [f"# {_prose(titles.of(finding))}", ""]
    for heading, text in sections.items():
        lines += [f"### {heading}", "", *text] if text else []
    return printable("\n".join(lines))


def _tracker(finding: Finding) -> str:
    """The repository that the bug belongs to: the blamed layer's, if that is certain, and otherwise the backend's."""
    blame = finding.analysis.blame
    if " or " not in blame:
        if blame.startswith("ONNX Runtime") or blame.endswith("Provider"):
            return _RUNTIME
        if blame.startswith("the exporter's"):
            return "microsoft/onnxscript"
    return str(finding.observed.setup.get("tracker", ""))


def _advice(finding: Finding, tracker: str) -> Iterator[str]:
    """What the person who files it should know first."""
    seen, script = finding.observed, finding.analysis.files.get(reproducer.SCRIPT, b"")
    extreme = ranks.is_extreme(seen.features, seen.case) or seen.features.get("a NaN or infinity")
    if extreme and finding.rank >= Rank.EDGE:
        yield _EXTREME
    if tracker != PYTORCH:
        return
    form = "torch.compile Bug Report" if finding.backend.startswith("compiled") else "Bug Report"
    yield f'Use the form "{form}". PyTorch wants a tool\'s text marked as such, with a comment by a person.'
    if b"atol=" in script:
        yield 'Its script sets tolerances of its own, so it does not qualify for the label "topic: fuzzer".'
    else:
        yield 'Ask for the label "topic: fuzzer", unless the script compares the indices of a maximum or minimum.'
    if needed := tensor_text.data_files(script, finding.analysis.files):
        yield f"The script loads {', '.join(needed)}, and PyTorch removes such attachments. Make smaller inputs first."


def _for_pytorch(finding: Finding) -> dict[str, list[str]]:
    body = [_YOUR_COMMENT, "", _BY_A_TOOL, "", *_what(finding), *_scripts(finding, attaching=False), *_when(finding)]
    versions = ["<!-- Paste the output of `python -m torch.utils.collect_env` here. -->", "", *_environment(finding)]
    return {"🐛 Describe the bug": body, "Error logs": _logs(finding), "Versions": versions}


def _for_runtime(finding: Finding) -> dict[str, list[str]]:
    seen = finding.observed.environment
    system, _, machine = str(seen.get("platform", "")).partition(" ")
    on_cpu = finding.fingerprint.device == "cpu"
    answers = {
        "Platform": system,
        "OS Version": "<!-- Fill this in. -->",
        "ONNX Runtime Installation": "<!-- Released Package, or Built from Source. -->",
        "ONNX Runtime Version or Commit ID": seen.get("onnxruntime", ""),
        "ONNX Runtime API": "Python",
        "Architecture": {"x86_64": "X64", "aarch64": "ARM64", "arm64": "ARM64"}.get(machine, machine),
        "Execution Provider": "Default CPU" if on_cpu else finding.fingerprint.device.upper(),
    }
    return {
        "Describe the issue": [_YOUR_COMMENT, "", _BY_A_TOOL, "", *_what(finding), *_logs(finding), *_when(finding)],
        "To reproduce": [*_scripts(finding, attaching=True), *_environment(finding)],
        **{question: [answer, ""] for question, answer in answers.items()},
    }


def _for_any(finding: Finding) -> dict[str, list[str]]:
    return {
        "What is wrong": [_YOUR_COMMENT, "", _BY_A_TOOL, "", *_what(finding), *_when(finding)],
        "Reproducer": _scripts(finding, attaching=True),
        "Last output" if finding.kind in FATAL else "The whole error": _logs(finding),
        "Environment": _environment(finding),
    }


def _what(finding: Finding) -> list[str]:
    lines = _code("\n".join(titles.example(finding).lines))
    if everyday := finding.analysis.example:
        lines += ["That is the smallest case. An everyday one fails too:", "", *_code("\n".join(everyday.lines))]
    return lines


def _logs(finding: Finding) -> list[str]:
    details = finding.observed.verdict.details
    return _code(details) if details.strip() else []


def _scripts(finding: Finding, attaching: bool) -> list[str]:
    """Without `attaching`, only the scripts that stand alone."""
    files, lines = finding.analysis.files, list[str]()
    alone = (reproducer.SCRIPT, reproducer.EVERYDAY)
    others = sorted(name for name in files if name.endswith(".py") and name not in alone) if attaching else []
    for name in (name for name in (*alone, *others) if name in files):
        lines += [f"`{name}`:", "", *_code(files[name].decode(errors="backslashreplace"), "python")]
    if attaching and (data := [name for name in files if not name.endswith(".py")]):
        lines += [f"Attach: {', '.join(data)}.", ""]
    return lines


def _when(finding: Finding) -> list[str]:
    observed, analysis = finding.observed, finding.analysis
    facts = {
        "Triggers": description.when(finding),
        "Ablation": "; ".join(f"`{settings}` {outcome}" for settings, outcome in analysis.ablation),
        "Blame": analysis.blame and f"{analysis.blame}, found by switching off one layer at a time",
        "Site": analysis.site,
        "Also met on": ", ".join(finding.standing.also),
        "Standing": ", ".join(description.tags(finding)),
        "Tolerances": ", ".join(f"{key} {value}" for key, value in observed.setup.get("leeway", {}).items()),
        "Note": "; ".join(filter(None, (*observed.verdict.notes, analysis.caveat))),
    }
    lines = [*(f"- {name}: {_prose(fact)}" for name, fact in facts.items() if fact), ""]
    if analysis.flaky and analysis.batch:
        lines += ["It passed alone, and failed among these calls:", "", *_code("\n".join(analysis.batch))]
    return lines


def _environment(finding: Finding) -> list[str]:
    return [*(f"- {name}: {value}" for name, value in finding.observed.environment.items()), ""]


def _code(text: str, language: str = "") -> list[str]:
    text = printable(text)
    fence = "`" * max(3, 1 + max((len(run) for run in re.findall("`+", text)), default=0))
    return [fence + language, text.rstrip(), fence, ""]


def _prose(text: str) -> str:
    """The text on one line, escaped so that nothing starts a tag, a link or an image."""
    return re.sub(r"<(?=[A-Za-z/!?])|\](?=\()", r"\\\g<0>", printable_line(text))
