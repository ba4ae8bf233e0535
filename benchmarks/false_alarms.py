"""Counts verdicts on honest kernels, where every failure is a false alarm.

python -m benchmarks.false_alarms [--checks 1000000] [--signatures 30000] [--seed 1]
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
from difftest.core import internals
from difftest.core.leeway import Leeway
from difftest.engine import investigation
from difftest.engine.lab import Lab
from difftest.engine.tickets import Ticket
from difftest.report import findings
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope

LAP = 20  # signatures at a time, of whichever kernel has had the least time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these kernels")
    parser.add_argument("--checks", type=int, default=1_000_000)
    parser.add_argument("--signatures", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    generator = functools.partial(catalogue.generator, corpus=corpus.load(), scope=Scope())
    labs = []
    for number, kernel in enumerate(kernels.HONEST):
        backend = Kernels({kernel.op: kernel.function}, name=kernel.name)
        backend.traits = dataclasses.replace(backend.traits, value_sets=36)
        if not options.names or kernel.name in options.names:
            labs.append((kernel, Lab(backend, torch.device("cpu"), Leeway(), generator, options.seed * 1000 + number)))
    counts, signatures, laps, spent = Counter(), 0, Counter(), [0.0] * len(labs)
    for turn in itertools.count(1):
        number = spent.index(min(spent))
        (kernel, lab), start = labs[number], time.process_time()
        results = lab.examine([Ticket(kernel.op, laps[number] * LAP + i) for i in range(LAP)], False, None)
        for _, result in internals.with_python_warnings(functools.partial(list, results)):
            counts.update(result.counts)
            signatures += len(result.judged)
            for failure in result.failures:
                print(findings.text(investigation.draft(kernel.name, failure), None))
        laps[number] += 1
        spent[number] += max(time.process_time() - start, 0.1)
        # Declined calls say nothing of the oracles, so they do not count.
        checks = counts["pass"] + counts["fail"] + counts["undecided"]
        done = checks >= options.checks and signatures >= options.signatures
        if done or turn % 50 == 0:
            verdicts = f"{counts['fail']} false alarms, {counts['undecided'] / checks:.2%} undecided"
            fewest = f"at least {min(laps.values()) * LAP} drawn for each kernel"
            print(f"{checks:,} checks of {signatures:,} signatures, {fewest}: {verdicts}", flush=True)
        if done:
            return


if __name__ == "__main__":
    main()
