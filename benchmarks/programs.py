"""Counts verdicts of programs on honest backends, where every failure is a false alarm or a bug in PyTorch's tracing.

python -m benchmarks.programs [--checks 100000] [--seed 1] [aot_eager|fused]...
"""

import argparse
import dataclasses
import itertools
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch

from benchmarks.fused import fused
from difftest import corpus
from difftest.backends import Compiled
from difftest.core.case import PROGRAMS
from difftest.core.leeway import Leeway
from difftest.engine import investigation
from difftest.engine.bench import Bench
from difftest.engine.lab import Lab
from difftest.engine.sandbox import Limits, Sandbox
from difftest.engine.tickets import Ticket
from difftest.report import findings
from difftest.strategies.draw import Scope
from difftest.strategies.programs import Programs

BACKENDS = {"aot_eager": "aot_eager", "fused": fused}
LAP = 24
MOST_CALLS = 12


def lab(name, seed):
    backend, programs = Compiled(backend=BACKENDS[name]), Programs(Scope(), corpus.load(), MOST_CALLS)
    backend.traits = dataclasses.replace(backend.traits, value_sets=80)
    return Lab(backend, torch.device("cpu"), Leeway(), lambda op: programs, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=[*BACKENDS])
    parser.add_argument("--checks", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    labs = {name: lab(name, options.seed) for name in options.backends}
    counts, reasons, programs, failures = Counter(), Counter(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        host = Sandbox(lambda: labs, torch.device("cpu"), Path(scratch), Limits(), fork=True)
        for lap, name in enumerate(itertools.cycle(labs)):
            bench = Bench(host, name)
            tickets = [Ticket(PROGRAMS, lap * LAP + place, "open", 0) for place in range(LAP)]
            for index, result in list(bench.examine(tickets)):
                counts.update(result.counts)
                reasons.update({note.rpartition(": ")[2]: n for note, n in result.notes.items() if "undecided" in note})
                programs += bool(result.judged)
                for failure in result.failures[:1]:
                    failures += 1
                    print(f"program {tickets[index].index}:", end=" ")
                    print(findings.text(investigation.draft(name, investigation.isolate(bench, failure)), None))
            checks = counts["pass"] + counts["fail"] + counts["undecided"]
            if checks >= options.checks or lap % 10 == 9:
                undecided = f"{counts['undecided'] / checks:.2%} undecided, {counts['invalid']} more invalid"
                print(f"{checks:,} checks of {programs:,} programs: {failures} failed, {undecided}", flush=True)
            if checks >= options.checks:
                break
        host.close()
    for reason, count in reasons.most_common(6):
        print(f"  {count} undecided: {reason}")


if __name__ == "__main__":
    main()
