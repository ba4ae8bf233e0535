"""Counts verdicts of programs on honest backends, where every failure is a false alarm or a bug in PyTorch's tracing.

python -m benchmarks.programs [--checks 100000] [--time 15m] [--seed 1] [--kind KIND]... [BACKEND]...

The kinds are memory, pattern, subgraph and calls. The backends are aot_eager, fused, dynamic (aot_eager with symbolic
sizes and formulas) and interpreted, which compiles nothing and so checks the most in a given time.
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
from benchmarks.interpreted import Interpreted
from difftest import corpus
from difftest.backends import Compiled
from difftest.core.case import PROGRAMS
from difftest.core.text import amounts
from difftest.core.tolerances import Tolerances
from difftest.engine.sampling.sampler import CaseKey, Mode
from difftest.engine.triage import investigation
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.report import findings
from difftest.strategies import rules
from difftest.strategies.context.contexts import Contexts
from difftest.strategies.draw import Scope
from difftest.strategies.program.programs import KINDS, Programs

BACKENDS = {
    "aot_eager": lambda: Compiled(backend="aot_eager"),
    "fused": lambda: Compiled(backend=fused),
    "dynamic": lambda: Compiled(backend="aot_eager", dynamic=True),
    "interpreted": Interpreted,
}
LAP = 24
MOST_CALLS = 12


def executor(name, seed, kinds, value_sets, contexts):
    backend, programs = BACKENDS[name](), Programs(Scope(), corpus.load(), MOST_CALLS)
    programs.kinds = kinds or programs.kinds
    if contexts:
        programs.surround = Contexts(backend.traits.contexts, Scope(), rules.table()).add
    backend.traits = dataclasses.replace(backend.traits, value_sets=value_sets)
    return Executor(backend, torch.device("cpu"), Tolerances(), lambda op: programs, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=[*BACKENDS])
    parser.add_argument("--checks", type=int, default=100_000)
    parser.add_argument("--time", help="run this long, such as 90s or 15m, whatever the counts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", action="append", choices=sorted(set(KINDS)), help="only programs of this kind")
    parser.add_argument("--value-sets", type=int, default=80, help="for each program that is not exact")
    parser.add_argument("--contexts", action="store_true", help="add modules, settings and Python, as campaigns do")
    parser.add_argument("--whole", action="store_true", help="show failures as they were drawn, which is quicker")
    options = parser.parse_args()
    out_of_time = amounts.deadline(options.time and amounts.seconds("--time", options.time))
    warnings.simplefilter("ignore")
    executors = {
        name: executor(name, options.seed, options.kind, options.value_sets, options.contexts)
        for name in options.backends
    }
    counts, reasons, programs, failures = Counter(), Counter(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        host = Sandbox(lambda: executors, torch.device("cpu"), Path(scratch), Limits(), fork=True)
        for lap, name in enumerate(itertools.cycle(executors)):
            client = ExecutorClient(host, name)
            case_keys = [CaseKey(PROGRAMS, lap * LAP + place, Mode.OPEN, 0) for place in range(LAP)]
            for index, result in list(client.examine(case_keys)):
                counts.update(result.counts)
                reasons.update({note.rpartition(": ")[2]: n for note, n in result.notes.items() if "undecided" in note})
                programs += bool(result.judged)
                for failure in result.failures[:1]:
                    failures += 1
                    print(f"program {case_keys[index].index}:", end=" ")
                    shown = failure if options.whole else investigation.isolate(client, failure)
                    print(findings.text(investigation.draft(name, shown), None))
            checks = counts["pass"] + counts["fail"] + counts["undecided"]
            done = out_of_time() if options.time else checks >= options.checks
            if done or lap % 10 == 9:
                undecided = f"{counts['undecided'] / checks:.2%} undecided, {counts['invalid']} more invalid"
                print(f"{checks:,} checks of {programs:,} programs: {failures} failed, {undecided}", flush=True)
            if done:
                break
        host.close()
    for reason, count in reasons.most_common(6):
        print(f"  {count} undecided: {reason}")


if __name__ == "__main__":
    main()
