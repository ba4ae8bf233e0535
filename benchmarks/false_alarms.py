"""Counts verdicts on honest kernels, where every failure is a false alarm.

python -m benchmarks.false_alarms [--checks 1000000] [--signatures 30000] [--seed 1]
"""

import argparse
import dataclasses
import functools
import itertools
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

LAP = 20  # signatures of each kernel in turn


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
        backend.traits = dataclasses.replace(backend.traits, value_sets=40)
        if not options.names or kernel.name in options.names:
            labs.append((kernel, Lab(backend, torch.device("cpu"), Leeway(), generator, options.seed * 1000 + number)))
    counts, signatures = Counter(), 0
    for lap in itertools.count():
        for kernel, lab in labs:
            results = lab.examine([Ticket(kernel.op, lap * LAP + i) for i in range(LAP)], False, None)
            for _, result in internals.with_python_warnings(functools.partial(list, results)):
                counts.update(result.counts)
                signatures += len(result.judged)
                for failure in result.failures:
                    print(findings.text(investigation.draft(kernel.name, failure), None))
        # Declined calls say nothing of the oracles, so they do not count.
        checks = counts["pass"] + counts["fail"] + counts["undecided"]
        undecided = f"{counts['undecided'] / checks:.2%} undecided"
        print(f"{checks:,} checks, {signatures:,} signatures: {counts['fail']} false alarms, {undecided}", flush=True)
        if checks >= options.checks and signatures >= options.signatures:
            return


if __name__ == "__main__":
    main()
