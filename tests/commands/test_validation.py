"""Campaigns that give backends invalid calls."""

import runpy
from pathlib import Path

import pytest

from difftest.core.summary import Summary
from difftest.engine.campaign import planning
from difftest.engine.campaign.scheduler import Scheduler
from difftest.engine.campaign.tasks import Explore, ExploreInvalid
from difftest.engine.storage.settings import Settings

KERNELS = Path(__file__).with_name("lax_kernels.py")


def schedule(backend, **settings):
    plan = planning.Plan(Settings(backends=(backend,), **settings))
    return plan.schedules(plan.summary())[backend]


@pytest.mark.slow
def test_lost_checks_are_merged_reduced_and_ranked_last(shell):
    options = ["--dtype", "float32", "--cases", "2", "--seed", "1", "--jobs", "1", "--validation"]
    ran = shell("run", "--backend", f"{KERNELS}:LAX", *options, "--out", "out")
    assert ran.status == 1 and "calls that eager refuses: it accepted" in ran.out, ran
    wrong, *lost = shell.report()["findings"]
    assert wrong["kind"] == "value" and {row["kind"] for row in lost} == {"validation"}
    (dim,) = (row for row in lost if "Dimension out of range" in row["message"])
    assert {*dim["ops"], *dim["also"]} == {"aten.cumsum.default", "aten.argmax.default"}
    (index,) = (row for row in lost if "index out of range" in row["message"])
    for row in (dim, index):
        assert row["reduced"] and row["elements"] == 1 and not row["caveat"]
        with pytest.raises(AssertionError, match="accepts a call"):
            runpy.run_path(str(shell.folder / "out" / row["reproducer"]))
    folder = f"out/findings/{index['id']}"
    assert shell("replay", folder).status == 1
    assert shell("replay", folder, "--backend", f"{KERNELS}:MENDED").status == 0
    assert shell("run", "--backend", f"{KERNELS}:LAX", *options, "--known", "out", "--out", "again").status == 0


def test_only_an_open_campaign_on_a_compiler_draws_invalid_calls_unasked():
    assert schedule("compiled", time=60.0).invalid_calls
    assert not schedule("eager", time=60.0).invalid_calls
    assert not schedule("compiled", cases=2).invalid_calls
    assert not schedule("compiled", time=60.0, ops=("aten.mm.default",)).invalid_calls


def test_they_get_a_small_share_of_its_time():
    scheduler, kinds = Scheduler({"compiled": schedule("compiled", time=60.0)}, Summary()), []
    for _ in range(200):
        kinds.append(ExploreInvalid if scheduler.searches("compiled")[0] is ExploreInvalid else Explore)
        scheduler.running.append(task := kinds[-1]("compiled", (), seconds=10.0))
        scheduler.end(task)
    assert 15 <= kinds.count(ExploreInvalid) <= 20 and ExploreInvalid not in kinds[:5]


@pytest.mark.exhaustive
def test_compiled_loses_a_check_that_its_decomposition_lacks(shell, run_alone):
    options = ["--op", "smooth_l1_loss.default", "--cases", "1", "--seed", "0", "--jobs", "1", "--no-known"]
    assert shell("run", "--backend", "compiled", *options, "--validation", "--out", "out").status == 1
    (row,) = (row for row in shell.report()["findings"] if "negative values for beta" in row["message"])
    assert "accepts a call that eager refuses" in run_alone(shell.folder / "out" / row["reproducer"]).stderr
