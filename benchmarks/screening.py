"""Distinct confirmed findings for each CPU hour on `compiled`: with screening, without it, and rationed.

python -m benchmarks.screening [--time 30m] [--seed N] [--share 0.2] [with|without|rationed]...

Each side is a campaign of single calls on one worker, with no known findings and an empty compiler cache. Its first
build, which probes the processor, is not counted; confirming and reducing are, and so is the C++ compiler. The
campaigns run by the clock, so use a quiet machine. Without --seed it draws one, and prints it.
"""

import argparse
import contextlib
import functools
import os
import secrets
import tempfile
import time
import warnings
from pathlib import Path

import psutil

from difftest.core.text import amounts
from difftest.engine.campaign import planning
from difftest.engine.campaign.loop import Campaign
from difftest.engine.sampling.sampler import CaseKey, Sampler
from difftest.engine.storage.settings import Settings
from difftest.engine.workers.pools import Inline
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.engine.workers.tasks import Worker

BACKEND = "compiled"


def cpu_seconds():
    """Of this process and all its descendants, living or ended."""
    total = 0.0
    for member in (this := psutil.Process(), *this.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):  # its parent has counted it by now
            total += sum(member.cpu_times()[:4])
    return total


def rationed_executors(settings, share, tally):
    """Runs in each sandbox, and lets screening take up to `share` of its CPU time.

    The time of each screening is appended to the file `tally`, which outlives the sandbox.
    """
    screen, spent, began = Sampler._screen, 0.0, None

    def rationed(sampler, case_key, draws):
        nonlocal spent, began
        now = sum(os.times()[:4])
        began = now if began is None else began
        if share == 0 or (share < 1 and spent > share * (now - began)):
            return None
        start = time.process_time()
        suspected = screen(sampler, case_key, draws)
        spent += (seconds := time.process_time() - start)
        with tally.open("a") as file:
            print(seconds, file=file)
        return suspected

    Sampler._screen = rationed
    return planning.plan(settings).executors()


def campaign(settings, share, scratch):
    """Its summary, its CPU seconds, and how many of those went to screening."""
    plan, tally = planning.plan(settings), scratch / "screenings"
    tally.touch()
    executors = functools.partial(rationed_executors, settings, share, tally)
    with contextlib.closing(Sandbox(executors, plan.device, scratch, Limits())) as sandbox:
        worker, summary = Worker(sandbox), plan.summary()
        list(worker.client(BACKEND).examine([CaseKey("aten.exp.default", 0)]))
        start = cpu_seconds()
        Campaign(summary, plan.schedules(summary), Inline(worker), seconds=settings.time).run()
        return summary, cpu_seconds() - start, sum(map(float, tally.read_text().split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sides", nargs="*", default=["with", "without", "rationed"])
    parser.add_argument("--time", default="30m", help="for each side")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--share", type=float, default=0.2, help="of its CPU time that the rationed side screens for")
    options = parser.parse_args()
    shares = {"with": 1.0, "without": 0.0, "rationed": options.share}
    if unknown := set(options.sides) - set(shares):
        parser.error(f"no such side: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    settings = Settings(backends=(BACKEND,), time=amounts.seconds("--time", options.time), seed=options.seed, known=())
    print(f"seed {options.seed}\n")
    print("| Screening | CPU seconds | Spent screening | Signatures | Findings | Confirmed | For each CPU hour |")
    print("| --- | --- | --- | --- | --- | --- | --- |", flush=True)
    lines = []
    for side in options.sides:
        with tempfile.TemporaryDirectory() as scratch:
            summary, seconds, screening = campaign(settings, shares[side], Path(scratch))
        confirmed = [finding for finding in summary.ranked() if finding.analysis.confirmed]
        signatures = sum(tally.judged_signatures for tally in summary.tallies.values())
        counts = f"{signatures:,} | {len(summary.findings)} | {len(confirmed)} | {len(confirmed) * 3600 / seconds:.0f}"
        print(f"| {side} | {seconds:.0f} | {screening / seconds:.0%} | {counts} |", flush=True)
        lines += [f"{side}: {finding.id}  {finding.observed.verdict.message[:100]}" for finding in confirmed]
        lines += [f"{side}: difftest itself failed: {problem}" for problem in summary.problems]
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
