"""What a campaign prints."""

import io
from pathlib import Path

from rich.console import Console

from difftest.core.ranks import Rank
from difftest.core.summary import BackendInfo, Finished, Found
from difftest.report.terminal import Terminal


def printed(*events):
    """The lines that the events print, with runs of spaces folded."""
    terminal = Terminal(Console(file=(stream := io.StringIO()), width=120), Path("out"))
    for event in events:
        terminal(event)
    return [" ".join(line.split()) for line in stream.getvalue().splitlines() if line]


def test_a_new_finding_is_shown_in_full_and_a_known_one_only_counted(summary):
    lines = printed(Finished(summary))
    assert lines[:8] == [
        "aten.cos.default(x) on compiled gives a wrong result",
        "call aten.cos.default(x)",
        "input x: float32[2] = [1.0, 2.0]",
        "wrong <img src=x> a|b `tick`",
        f"rank 4 of 5: {Rank.SLIGHT.words}",
        "triggers float32 only",
        "blame Inductor",
        "reproduce python out/findings/compiled-cos/repro.py",
    ]
    assert "compiled aten.neg.default 3 1,200 0 0 0 0" in lines
    assert lines[-1] == "1 new finding, 1 known in 1:05. Report: out"


def test_only_a_new_finding_is_announced_and_only_once(finding):
    new, known = finding("cos", "error", "[bold]a\x1b[2J"), finding("abs", known=True)
    (line,) = printed(Found(new, True), Found(new, False), Found(known, True))
    assert line == r"found compiled-cos aten.cos.default(x) on compiled raises an error: [bold]a\x1b[2J"


def test_many_findings_get_a_line_each_and_then_a_count(summary, finding):
    summary.findings = {f"compiled-op{number}": finding(f"op{number}") for number in range(37)}
    lines = printed(Finished(summary))
    assert sum(line.startswith("reproduce ") for line in lines) == 10
    assert sum(line.startswith("rank 4 aten.op") for line in lines) == 25 and "and 2 more" in lines


def test_it_says_what_was_not_tested(summary):
    summary.stopped, summary.left_out = "interrupted", list("abcdefg")
    summary.settings["dtypes"] = ["fp32", "half"]
    summary.backends.append(BackendInfo("onnx", [], "", ["strides"]))
    assert set(printed(Finished(summary))) >= {
        "Stopped early: interrupted. --resume carries on.",
        "compiled: passes left 24.9% of their elements unjudged, on average",
        "onnx: not tested, since it cannot show them: strides",
        "onnx: nothing was judged. No check finished in the time given.",
        "Warning: float16 on compiled: asked for with --dtype, and never judged",
        "Left out: e",
        "Left out: 2 more, listed in report.json",
    }
