"""Checks a second on one core: generating, running on eager and judging, over every operator.

python -m benchmarks.checks [--cases 8]
"""

import argparse
import gc
import time
import warnings
from collections import Counter

import torch

from difftest.core.runtime import internals
from difftest.engine.campaign import planning
from difftest.engine.sampling.sampler import CaseKey


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8, help="signatures for each operator")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="take only every n-th operator")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    plan = planning.Plan(planning.Settings(backends=("eager",), seed=options.seed))
    executor, ops = plan.executors()["eager"], plan.ops["eager"][:: options.every]

    def examine(op, indices):
        results = internals.with_python_warnings(
            lambda: list(executor.examine([CaseKey(op, i) for i in indices], False, None))
        )
        return sum((result.counts for _, result in results), Counter())

    # An operator's first case also learns its dtypes and parses its records, which a campaign does once.
    for op in ops:
        examine(op, [0])
    gc.freeze()  # as a sandbox does
    gc.set_threshold(50_000, 20, 20)
    start = time.process_time()
    counts = {op: examine(op, range(1, options.cases + 1)) for op in ops}
    seconds, total = time.process_time() - start, sum(counts.values(), Counter())
    shares = ", ".join(f"{count / total.total():.2%} {status}" for status, count in total.most_common())
    print(f"{total.total():,} checks of {len(ops)} operators: {total.total() / seconds:.0f} a CPU second; {shares}")
    invalid = {op: own["invalid"] / own.total() for op, own in counts.items() if own}
    print("most invalid:", ", ".join(f"{op} {invalid[op]:.0%}" for op in sorted(invalid, key=invalid.get)[:-4:-1]))
    print("nothing judged:", ", ".join(op for op, own in counts.items() if not own["pass"] + own["fail"]))


if __name__ == "__main__":
    main()
