"""Counts verdicts on honest kernels, where every failure is a false alarm.

python -m benchmarks.false_alarms [--checks 1000000] [--signatures 30000] [--time 15m] [--seed 1]
"""

import argparse
import dataclasses
import functools
import itertools
import time
import warnings
from collections import Counter

import torch

from benchmarks import kernels
from difftest import corpus
from difftest.backends import Kernels
from difftest.core.runtime import internals
from difftest.core.text import amounts
from difftest.core.tolerances import Tolerances
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.triage import investigation
from difftest.engine.workers.executor import Executor
from difftest.report import findings
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope

LAP = 20  # signatures at a time, of whichever kernel has had the least time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these kernels")
    parser.add_argument("--checks", type=int, default=1_000_000)
    parser.add_argument("--signatures", type=int, default=30_000)
    parser.add_argument("--time", help="run this long, such as 90s or 15m, whatever the counts")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    out_of_time = amounts.deadline(options.time and amounts.seconds("--time", options.time))
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    generator = functools.partial(catalogue.generator, corpus=corpus.load(), scope=Scope())
    executors = []
    for number, kernel in enumerate(kernels.HONEST):
        backend = Kernels({kernel.op: kernel.function}, name=kernel.name)
        backend.traits = dataclasses.replace(backend.traits, value_sets=36)
        if not options.names or kernel.name in options.names:
            executors.append(
                (kernel, Executor(backend, torch.device("cpu"), Tolerances(), generator, options.seed * 1000 + number))
            )
    counts, signatures, laps, spent = Counter(), 0, Counter(), [0.0] * len(executors)
    reasons = Counter()
    for turn in itertools.count(1):
        number = spent.index(min(spent))
        (kernel, executor), start = executors[number], time.process_time()
        results = executor.examine([CaseKey(kernel.op, laps[number] * LAP + i) for i in range(LAP)], False, None)
        for _, result in internals.with_python_warnings(functools.partial(list, results)):
            counts.update(result.counts)
            reasons.update(
                {
                    (kernel.name, note.rpartition(": ")[2]): n
                    for note, n in result.notes.items()
                    if note.startswith("undecided")
                }
            )
            signatures += len(result.judged)
            for failure in result.failures:
                print(findings.text(investigation.draft(kernel.name, failure), None))
        laps[number] += 1
        spent[number] += max(time.process_time() - start, 0.1)
        # Declined calls say nothing of the oracles, so they do not count.
        checks = counts["pass"] + counts["fail"] + counts["undecided"]
        done = checks >= options.checks and signatures >= options.signatures
        if options.time:
            done = out_of_time()
        if done or turn % 50 == 0:
            verdicts = f"{counts['fail']} false alarms, {counts['undecided'] / checks:.2%} undecided"
            fewest = f"at least {min(laps.values()) * LAP} drawn for each kernel"
            print(f"{checks:,} checks of {signatures:,} signatures, {fewest}: {verdicts}", flush=True)
        if done:
            break
    for (name, reason), count in reasons.most_common(12):
        print(f"  {count} undecided in {name}: {reason}")


if __name__ == "__main__":
    main()
