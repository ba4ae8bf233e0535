"""A failure that a campaign had no time to run alone."""

from pathlib import Path

from difftest.commands import replay
from difftest.core.summary import Summary
from difftest.engine.execution import failures
from difftest.engine.storage import finding_files
from difftest.engine.triage.index import FindingIndex
from difftest.engine.triage.sorting import Triage
from difftest.strategies.generators import Drawn


def test_it_can_be_replayed_on_the_campaigns_terms():
    seen = finding_files.load(Path(__file__).parents[3] / "corpus/known/eager-logit-nonfinite-f6f57e", with_code=True)
    summary = Summary(settings={"device": "cpu", "leeway": {"slack": 4}, "imports": [], "seed": 0})
    triage = Triage(FindingIndex(summary, [], lambda event: None))
    triage.admit("eager", failures.of(Drawn(seen.op, seen.case), seen.sample, seen.verdict, "given", run_eager=False))
    triage.close()
    (finding,) = summary.findings.values()
    assert not finding.confirmed and finding.setup["leeway"] == {"slack": 4}
    assert replay.judge(finding, "", None, 60).status == "fail"
