"""How many of the ATen operators that PyTorch's own OpInfo tests have judged checks on eager.

python -m benchmarks.opinfo [--cases 4] [--seed 1]
"""

import argparse
import gc
import warnings
from collections import Counter, defaultdict

import torch

from difftest.core.runtime import internals
from difftest.engine.campaign import planning
from difftest.engine.sampling.sampler import CaseKey
from difftest.semantics import operators
from difftest.strategies import missing

MOST_UNJUDGED = 0.05


def aten_names():
    """OpInfo names public functions. Those count that are an ATen operator's name, once their module is a prefix."""
    from torch.testing._internal.common_methods_invocations import op_db  # takes seconds

    names = {(info.aten_name or info.name).removeprefix("nn.functional.").replace(".", "_") for info in op_db}
    return sorted(name for name in names if hasattr(torch.ops.aten, name))


def unjudged(counts):
    return 1 - (counts["pass"] + counts["fail"]) / counts.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=4, help="signatures for each name, shared among its overloads")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    names = aten_names()
    plan = planning.Plan(planning.Settings(backends=("eager",), seed=options.seed))
    executor, forms = plan.executors()["eager"], defaultdict(list)
    for op in plan.ops["eager"]:
        if op.startswith("aten."):
            forms[operators.stem(op)].append(op)
    gc.freeze()  # as a sandbox does
    gc.set_threshold(50_000, 20, 20)

    def examine(ops):
        keys = [CaseKey(ops[turn % len(ops)], turn // len(ops)) for turn in range(options.cases if ops else 0)]
        results = internals.with_python_warnings(lambda: list(executor.examine(keys, False, None)))
        return sum((result.counts for _, result in results), Counter())

    stems = {name: operators.stem(f"aten.{name}.default") for name in names}
    counts = {name: examine(forms[stems[name]]) for name in names}
    judged = [name for name, own in counts.items() if own["pass"] + own["fail"]]
    total = sum(counts.values(), Counter())
    shares = ", ".join(f"{count / total.total():.2%} {status}" for status, count in total.most_common())
    print(f"{len(judged)} of {len(names)} names have judged checks on eager, with torch {torch.__version__}")
    print(f"{total.total():,} checks: {shares}")
    weak = sorted(
        (name for name in judged if unjudged(counts[name]) >= MOST_UNJUDGED), key=lambda n: -unjudged(counts[n])
    )
    print(f"{len(weak)} names have {MOST_UNJUDGED:.0%} or more not judged:")
    print("  " + ", ".join(f"{name} {unjudged(counts[name]):.0%}" for name in weak))
    for name in sorted(set(names) - set(judged)):
        why = f"no check was judged: {dict(counts[name])}" if forms[stems[name]] else missing.reason(stems[name])
        print(f"{name}: {why}")


if __name__ == "__main__":
    main()
