"""A timed campaign's programs, on a backend whose stage and whole build can each be made wrong. Nothing compiles."""

import contextlib
import json
from collections import Counter

import msgspec
import pytest
import torch

from difftest import corpus
from difftest.backends import Backend, Script
from difftest.backends.builds import Stage
from difftest.commands import options, run
from difftest.core.case import PROGRAMS
from difftest.core.errors import UsageError
from difftest.core.summary import WHOLE, BackendInfo, Progress, Rewrite, Summary
from difftest.core.text import source
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.engine.campaign import planning
from difftest.engine.campaign.loop import Campaign
from difftest.engine.campaign.tasks import ExplorePrograms
from difftest.engine.sampling.feedback import ProgramSchedule
from difftest.engine.sampling.sampler import CaseKey, Mode, Sampler
from difftest.engine.sampling.schedule import Schedule
from difftest.engine.storage import report_file
from difftest.engine.storage.settings import Settings
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.pools import Inline
from difftest.engine.workers.sandbox import InProcess
from difftest.engine.workers.tasks import Worker
from difftest.report import data, markdown, page
from difftest.semantics import operators
from difftest.strategies import public
from difftest.strategies.program.programs import Programs

OPS, COSINE = ["aten.cos.default", "aten.tanh.default", "aten.abs.default"], "aten.cos.default"
FIRST_TASK = 24


class TwoStages(Backend):
    """Takes the sine for the cosine `wrong` at "early", at "whole" or at both, and reaches a rule for each operator."""

    name = "staged"
    traits = Traits(batch=8, value_sets=3, gradients=False)

    def __init__(self, wrong=(), defers=False):
        self.wrong, self.defers, self.at, self.built = wrong, defers, "whole", Counter()

    @contextlib.contextmanager
    def early(self):
        self.at = "early"
        yield set(range(FIRST_TASK) if self.defers else ())
        self.at = "whole"

    def stages(self):
        return [Stage("early", self.early, value_sets=2, promoted=0.25)]

    def rewrites(self, device):
        return [Rewrite("rules", name) for name in (*OPS, "<unused>")]

    def build(self, jobs, device):
        build = super().build(jobs, device)
        build.reached = {
            slot: [Rewrite("rules", op) for op in job.case.ops if op in OPS] for slot, job in enumerate(jobs)
        }
        return build

    def build_one(self, job, device):
        self.built[self.at] += 1
        swapped = {COSINE: torch.sin} if self.at in self.wrong else {}
        function = source.function([job.case], "cpu", lambda op: swapped.get(op) or operators.callee(op))
        return lambda *arguments: function(*arguments)[0]

    def script(self, case, device, single):
        return Script(["tested = fn"])


@pytest.fixture(scope="module")
def programs():
    return Programs(public.scope("float32", "contiguous", gradients=False), corpus.load(), 3, OPS)


def campaign_on(backend, programs):
    """Runs one task of programs, and whatever triage follows from it."""
    executor = Executor(backend, torch.device("cpu"), Tolerances(), lambda op: programs)
    schedule = Schedule(OPS, backend.traits, 0, None, singles=False, timed_programs=ProgramSchedule(0, FIRST_TASK))
    summary = Summary(Settings().to_json(), {}, [BackendInfo(backend.name, OPS, "", [])])

    def close_after_one(event):
        if isinstance(event, Progress) and schedule.timed_programs.cursor:
            schedule.closed.add(PROGRAMS)

    worker = Worker(InProcess(lambda: {backend.name: executor}))
    return Campaign(summary, {backend.name: schedule}, Inline(worker), [close_after_one]).run()


def test_each_program_is_built_once_and_counted_at_its_stage(programs, tmp_path):
    summary = campaign_on(backend := TwoStages(), programs)
    tally = summary.tallies[PROGRAMS, "staged"]
    early, whole = backend.built["early"], backend.built["whole"]
    assert tally.stages == {"early": early, WHOLE: whole} and 0 < whole < early and whole + early == FIRST_TASK
    assert tally.counts.total() <= 2 * early + 3 * whole

    report = json.loads(json.dumps(data.of_summary(summary)))
    for text in (markdown.render(report), page.render(report, tmp_path)):
        assert f"24 programs judged: {early} through early, {whole} through code generation" in text
        assert "reached 3 of 4 rules (75%)" in text
    assert "<code>&lt;unused&gt;</code>" in page.render(report, tmp_path)
    again = msgspec.convert(report, report_file.Report).summary()
    assert dict(again.rewrites["staged"]) == dict(summary.rewrites["staged"])
    assert (again.tallies[PROGRAMS, "staged"].stages, again.program_cursors) == (tally.stages, {"staged": FIRST_TASK})


def test_a_failure_that_a_whole_build_does_not_repeat_is_none(programs):
    summary = campaign_on(backend := TwoStages(wrong=["early"]), programs)
    assert not summary.findings and not summary.counts()["fail"]
    assert backend.built.total() > FIRST_TASK == summary.tallies[PROGRAMS, "staged"].stages.total()


def test_what_a_stage_defers_is_built_whole(programs):
    assert campaign_on(TwoStages(defers=True), programs).tallies[PROGRAMS, "staged"].stages == {WHOLE: FIRST_TASK}


def test_a_failure_at_a_stage_is_reduced_there_and_confirmed_whole(programs):
    whole_builds = []
    for wrong in (["early", "whole"], ["whole"]):
        summary = campaign_on(backend := TwoStages(wrong, defers=True), programs)
        (finding,) = summary.new
        assert finding.observed.ops == (COSINE,) and finding.analysis.confirmed and finding.analysis.reduced
        whole_builds.append(backend.built["whole"] - summary.tallies[PROGRAMS, "staged"].stages[WHOLE])
    assert 3 * whole_builds[0] < whole_builds[1]


def test_programs_that_reached_a_rare_rewrite_are_varied_most():
    schedule, common, rare = ProgramSchedule(0, 1000), Rewrite("rules", "common"), Rewrite("rules", "rare")
    assert not any(key.parent for key in schedule.take())
    for index in range(20):
        schedule.note(CaseKey(PROGRAMS, index, Mode.OPEN, 0), [common] if index else [rare])
    parents = Counter(key.parent and key.parent.index for key in schedule.take())
    assert set(parents) == {None, 0, 19} and parents[None] > parents[0] > 5 * parents[19]


def test_a_variation_keeps_its_parents_calls_and_any_sampler_draws_it(programs):
    def sampler():
        return Sampler(lambda op: programs, TwoStages.traits, 0)

    parent = sampler().choose(CaseKey(PROGRAMS, 0, Mode.OPEN))
    keys = [sampler().choose(CaseKey(PROGRAMS, index, Mode.OPEN, parent=parent)) for index in range(1, 9)]
    original, *varied = (sampler().trial(key).drawn.case for key in (parent, *keys))
    assert sum(case.ops == original.ops for case in varied) >= 6
    assert original not in varied and len(set(varied)) >= 4


def test_shards_share_out_the_programs():
    first, second = ({key.index for key in ProgramSchedule(0, 5, (place, 2)).take()} for place in (0, 1))
    assert sorted([*first, *second]) == list(range(10))


@pytest.mark.parametrize(
    ("given", "singles", "with_programs"),
    [
        ({}, True, ["compiled:eager"]),
        ({"max-calls": 1}, True, []),
        ({"cases": 3}, True, []),
        ({"op": ["cos"]}, True, []),
        ({"op": ["cos"], "max-calls": 3}, True, ["compiled:eager", "eager"]),
        ({"min-calls": 2}, False, ["compiled:eager", "eager"]),
    ],
)
def test_which_runs_have_programs(given, singles, with_programs):
    plan = planning.Plan(run._fresh(options.settings({"backend": ["compiled:eager", "eager"], **given})))
    schedules = plan.schedules(Summary())
    assert [
        name for name, schedule in schedules.items() if schedule.programs or schedule.timed_programs
    ] == with_programs
    assert all(bool(schedule.take()) == singles for schedule in schedules.values())


def test_a_run_of_chosen_operators_must_say_how_long_its_programs_may_be():
    with pytest.raises(UsageError, match="needs a --max-calls of 2"):
        options.settings({"op": ["cos"], "min-calls": 2})


def test_a_failure_that_a_finding_explains_needs_no_whole_build(programs):
    backend = TwoStages(wrong=["early", "whole"])
    (finding,) = campaign_on(backend, programs).new
    executor = Executor(backend, torch.device("cpu"), Tolerances(), lambda op: programs)
    client = ExecutorClient(InProcess(lambda: {backend.name: executor}), backend.name)

    def failed_early(candidates):
        task = ExplorePrograms(backend.name, ProgramSchedule(1, FIRST_TASK).take(), candidates=candidates)
        task.perform(client)
        return sum(task.stages[index] == "early" for index, result in task.results.items() if result.failures)

    assert failed_early([(finding, finding.fingerprint)]) > 0 == failed_early([])
