"""One campaign on many machines: shards, and a Dask cluster."""

import json
import shutil
import socket

import psutil
import pytest

pytestmark = pytest.mark.slow


def test_merged_shards_are_the_whole_campaign(shell, undisturbed):
    shards = [f"shard{index}" for index in range(3)]
    for index, name in enumerate(shards):
        assert shell(*shell.options("ONE_BUG"), "--shard", f"{index}/3", "--out", name).status == 1
    assert shell("merge", *shards, "--out", "out").status == 1

    merged, whole = shell.report(), undisturbed.report()
    assert all(merged[key] == whole[key] for key in ("operators", "totals", "budget_used"))
    (finding,) = merged["findings"]
    parts = [row for name in shards for row in shell.report(name)["findings"]]
    assert finding["hits"] == sum(row["hits"] for row in parts)
    assert {finding["id"], *finding["duplicates"]} == {row["id"] for row in parts}
    kept = {path.parent.name for path in (shell.folder / "out").rglob("repro.py")}
    assert kept == {row["id"] for row in parts}

    partial = shell("merge", *shards[:2], "--out", "partial", "--exit-zero")
    assert partial.status == 3 and "shard 2/3 is missing" in partial.out
    twice = shell("merge", shards[0], shards[0], "--out", "twice")
    assert twice.status == 2 and "count twice" in twice.err and not (shell.folder / "twice").exists()
    assert "cannot resume" in shell("run", "--resume", "--out", "out").err


def test_merging_keeps_two_causes_that_share_an_id(shell, undisturbed):
    shutil.copytree(undisturbed.folder / "out", shell.folder / "other")
    report = shell.report("other")
    report["settings"]["seed"] += 1
    (shell.folder / "other" / "report.json").write_text(json.dumps(report))
    (path,) = (shell.folder / "other").glob("findings/*/finding.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"kind": "dtype"}))

    assert shell("merge", undisturbed.folder / "out", "other", "--out", "out").status == 1
    assert sorted(row["kind"] for row in shell.report()["findings"]) == ["dtype", "value"]
    assert len(list((shell.folder / "out").glob("findings/*/finding.json"))) == 2


@pytest.mark.parametrize(("fewest", "status"), [(2, 1), (1, 2)])
def test_programs_alone_are_other_cases_than_single_calls(shell, undisturbed, fewest, status):
    shutil.copytree(undisturbed.folder / "out", shell.folder / "other")
    report = shell.report("other")
    report["settings"] |= {"min_calls": fewest, "max_calls": 3}
    (shell.folder / "other" / "report.json").write_text(json.dumps(report))
    assert shell("merge", undisturbed.folder / "out", "other", "--out", "out").status == status


def _local_cluster(shell, workers):
    return pytest.importorskip("distributed").LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health page, which would take a fixed port
        local_directory=str(shell.folder / "dask"),
    )


@pytest.mark.exhaustive
def test_a_cluster_survives_the_loss_of_a_worker(shell, undisturbed):
    (shell.folder / "hold").write_text("hold")
    with _local_cluster(shell, 2) as local:
        process = shell.start(*shell.options("ONE_BUG"), "--scheduler", local.scheduler_address, "--out", "out")
        shell.wait_for(lambda: len(shell.pids("held")) == 2 or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()
        workers = {nanny.pid for nanny in local.workers.values()}
        family = [child.pid for pid in workers for child in psutil.Process(pid).children(recursive=True)]
        next(above for above in psutil.Process(shell.pids("held")[0]).parents() if above.pid in workers).kill()
        (shell.folder / "hold").unlink()
        said = process.stdout.read()
        assert process.wait(300) == 1, said
        shell.wait_until_gone(family)
    assert shell.report()["operators"] == undisturbed.report()["operators"]
    assert [row["reduced"] for row in shell.report()["findings"]] == [True]


def test_a_cluster_with_no_worker_does_not_pass(shell):
    impatient = "from difftest.engine.workers import cluster; cluster.PATIENCE_SECONDS = 0.0"
    with _local_cluster(shell, 0) as local:
        ran = shell(*shell.options("RIGHT"), "--scheduler", local.scheduler_address, "--out", "out", first=impatient)
    assert ran.status == 3 and "the cluster had no worker" in ran.out


def test_a_scheduler_that_does_not_answer_is_wrong_input(shell, monkeypatch):
    pytest.importorskip("dask")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "200ms")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        ran = shell(*shell.options("RIGHT"), "--scheduler", address, "--out", "out")
    assert ran.status == 2 and f"no Dask scheduler answers at {address}" in ran.err
    assert not (shell.folder / "out").exists()
