"""Scores difftest beside today's practice, on kernels with one planted fault each and on honest ones.

python -m benchmarks.verdicts [--cases 200] [--no-baselines] [NAME...]
"""

import argparse
import tempfile
import time
import warnings
from collections import Counter

import hypothesis
import torch

import difftest
from benchmarks import kernels
from difftest import corpus


def by_difftest(kernel, cases, seed):
    with tempfile.TemporaryDirectory() as out:
        try:
            difftest.check(kernel.function, like=kernel.op, cases=cases, seed=seed, out=out)
        except difftest.Mismatch as mismatch:
            return str(mismatch)
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these kernels, or 'faulty' or 'honest'")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-baselines", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    # A failure that an earlier run stored would be found without any search.
    hypothesis.settings.register_profile("benchmark", database=None, verbosity=hypothesis.Verbosity.quiet)
    hypothesis.settings.load_profile("benchmark")
    methods = {"difftest": lambda kernel: by_difftest(kernel, options.cases, options.seed)}
    if not options.no_baselines:
        from benchmarks import baselines

        records = corpus.load()
        methods["OpInfo samples, assert_close"] = baselines.opinfo_samples
        methods["OpInfo references, assert_close"] = baselines.opinfo_references
        methods["trace replay at 1e-2"] = lambda kernel: baselines.trace_replay(kernel, records)
    accused, seconds, totals = Counter(), Counter(), Counter()
    for group, members in (("faulty", kernels.FAULTY), ("honest", kernels.HONEST)):
        for kernel in members:
            if options.names and not {group, kernel.name} & set(options.names):
                continue
            totals[group] += 1
            for name, method in methods.items():
                kernels.reset()
                start = time.process_time()
                said = method(kernel)
                seconds[name] += time.process_time() - start
                accused[name, group] += bool(said)
                if name == "difftest" and bool(said) != (group == "faulty"):
                    print(f"accused: {said}" if said else f"missed: {kernel.name} ({kernel.note})", flush=True)
    print(f"{'':34}{'faulty caught':>15}{'honest accused':>16}{'CPU seconds':>13}")
    for name in methods:
        faulty, honest = (f"{accused[name, group]}/{totals[group]}" for group in ("faulty", "honest"))
        print(f"{name:34}{faulty:>15}{honest:>16}{seconds[name]:13.0f}")


if __name__ == "__main__":
    main()
