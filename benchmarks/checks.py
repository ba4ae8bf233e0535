"""Checks a second on one core: generating, running on eager and judging, over every operator.

python -m benchmarks.checks [--cases 8]
"""

import argparse
import gc
import time
import warnings
from collections import Counter

import torch

from difftest.core import internals
from difftest.engine import settings
from difftest.engine.tickets import Ticket


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8, help="signatures for each operator")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="take only every n-th operator")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    plan = settings.Plan(settings.Settings(backends=("eager",), seed=options.seed))
    lab, ops = plan.labs()["eager"], plan.ops["eager"][:: options.every]

    def examine(op, indices):
        results = internals.with_python_warnings(
            lambda: list(lab.examine([Ticket(op, i) for i in indices], False, None))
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
    invalid = {op: one["invalid"] / one.total() for op, one in counts.items() if one}
    print("most invalid:", ", ".join(f"{op} {invalid[op]:.0%}" for op in sorted(invalid, key=invalid.get)[:-4:-1]))
    print("nothing judged:", ", ".join(op for op, one in counts.items() if not one["pass"] + one["fail"]))


if __name__ == "__main__":
    main()
