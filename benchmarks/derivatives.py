"""Forward-mode and second derivatives: the planted faults that `check` finds, and verdicts on eager.

python -m benchmarks.derivatives planted [--seeds 3]
python -m benchmarks.derivatives eager [--cases 10] [--seed 1] [--op 'aten.linalg*'] [--verbose]
"""

import argparse
import contextlib
import functools
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

import difftest
from benchmarks.kernels.derivatives import PAIRS
from difftest import corpus
from difftest.backends import Eager
from difftest.core import dtypes
from difftest.core.tolerances import Tolerances
from difftest.core.transform import MODES
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.engine.workers.tasks import Worker
from difftest.report import findings
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope


def planted(options):
    found = alarms = checks = 0
    for pair in PAIRS:
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as out:
                check = functools.partial(
                    difftest.check, like=pair.op, derivatives=["forward", "second"], seed=seed, out=out
                )
                try:
                    check(pair.faulty)
                    print(f"MISSED {pair.name}, seed {seed}")
                except difftest.Mismatch as mismatch:
                    found += 1
                    print(mismatch if options.verbose else f"found {pair.name}, seed {seed}")
                try:
                    checks += check(pair.honest).judged
                except difftest.Mismatch as mismatch:
                    alarms += 1
                    print(f"FALSE ALARM {pair.name}, seed {seed}: {mismatch}")
    print(f"{found} of {len(PAIRS) * options.seeds} found; {alarms} false alarms in {checks:,} calls of honest twins")


def eager(options):
    """Every case that can be differentiated is: a fifth of them by the backward, and the others in one of the modes."""
    records, device = corpus.load(), torch.device("cpu")
    inexact = tuple(filter(dtypes.inexact, dtypes.ALL))
    scope = Scope(inexact, transforms=tuple(MODES), with_transforms=100)
    generator = functools.partial(catalogue.generator, corpus=records, scope=scope)
    executors = {"eager": Executor(Eager(), device, Tolerances(), generator, options.seed)}
    counts, reasons, judged, shown = Counter(), Counter(), set(), set()
    ops = catalogue.select(catalogue.names(records), options.op, options.exclude_op)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Sandbox(lambda: executors, device, Path(scratch), Limits(), fork=True)) as sandbox,
    ):
        client = Worker(sandbox).client("eager")
        for op in ops:
            for _, result in client.examine(_differentiating(client, op, options.cases)):
                counts.update(result.counts)
                judged.update([op] if result.judged else [])
                reasons.update({(op, note[:150]): n for note, n in result.notes.items() if note.startswith("un")})
                for failure in result.failures:
                    transform, verdict = failure.case.transform, failure.verdict
                    if (key := (op, transform and transform.name, verdict.kind)) not in shown:
                        shown.add(key)
                        print(f"{findings.signature_text(failure.case)} on {failure.value_class} values")
                        print(f"    {verdict.kind}: {verdict.message}", flush=True)
    print(f"{counts.total():,} checks; {len(judged)} of {len(ops)} operators judged: {dict(counts)}")
    for (op, reason), count in reasons.most_common(None if options.verbose else 12):
        print(f"  {count} of {op}: {reason}")


def _differentiating(client, op, cases):
    """A backward meets the differences only on the value sets that get every oracle, so it is given just the first."""
    trials = [trial for trial in client.stream(Executor.trials, [CaseKey(op, i) for i in range(cases)]) if trial]
    backwards = [replace(trial, checks=trial.checks[:1]) for trial in trials if trial.drawn.case.requires_grad]
    return [*backwards, *(replace(trial, checks=trial.checks[:3]) for trial in trials if trial.drawn.case.transform)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["planted", "eager"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cases", type=int, default=10, help="signatures drawn for each operator")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--op", action="append", default=[])
    parser.add_argument("--exclude-op", action="append", default=[])
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    {"planted": planted, "eager": eager}[options.what](options)


if __name__ == "__main__":
    main()
