"""Scores difftest.check, at its default settings, on the held-out kernels in the manner of GPU code.

python -m benchmarks.gpu_style [--witnesses] [NAME...]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter

import hypothesis
import torch

import difftest
from benchmarks.kernels.gpu_style import FAULTS, KERNELS, reset, witnesses


def verify(faults):
    """Print what is amiss with any label, and return the exit status."""
    verified = 0
    for fault in faults:
        complaints = list(witnesses.complaints(fault))
        verified += not complaints
        for complaint in complaints:
            print(f"{fault.name}: {complaint}")
    print(f"witnesses verified: {verified}/{len(faults)}")
    return int(verified < len(faults))


def check(function, kernel):
    """Call difftest as the kernel's author would. Returns what it raised, if anything, and the CPU seconds."""
    reset()
    inputs = {"inputs": [kernel.example()]} if kernel.example else {}
    raised = None
    start = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        try:
            difftest.check(function, like=kernel.like, out=out, **inputs)
        except (difftest.Mismatch, difftest.NothingJudged, difftest.UsageError) as error:
            raised = error
    return raised, time.process_time() - start


def score(faults, kernels):
    # With each: the words for a mismatch and for a pass.
    entries = [(fault.name, fault.function, fault.kernel, "found", "missed") for fault in faults]
    entries += [(kernel.name, kernel.function, kernel, "accused", "passed") for kernel in kernels]
    counts, total = Counter(), 0.0
    for name, function, kernel, mismatched, passed in entries:
        raised, seconds = check(function, kernel)
        outcome = passed if raised is None else "unjudged"
        if isinstance(raised, difftest.Mismatch):
            outcome = mismatched
        counts[outcome] += 1
        total += seconds
        print(f"{outcome:10}{name:40}{seconds:6.1f} s", flush=True)
        if outcome in ("accused", "unjudged"):
            print(raised, flush=True)
    print(f"faults found: {counts['found']}/{len(faults)}")
    print(f"honest kernels accused: {counts['accused']}/{len(kernels)}")
    print(f"not judged: {counts['unjudged']}")
    print(f"CPU seconds: {total:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these faults or honest kernels, or 'faulty' or 'honest'")
    parser.add_argument("--witnesses", action="store_true", help="only verify the witnesses, with plain torch")
    options = parser.parse_args()
    names = set(options.names) or {"faulty", "honest"}
    if unknown := names - {"faulty", "honest", *KERNELS, *(fault.name for fault in FAULTS)}:
        parser.error(f"no such fault or kernel: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    # A failure that an earlier check stored would be found without any search.
    hypothesis.settings.register_profile("benchmark", database=None, verbosity=hypothesis.Verbosity.quiet)
    hypothesis.settings.load_profile("benchmark")
    faults = [fault for fault in FAULTS if names & {"faulty", fault.name}]
    kernels = [kernel for kernel in KERNELS.values() if names & {"honest", kernel.name}]
    if options.witnesses:
        sys.exit(verify([fault for fault in FAULTS if fault in faults or fault.kernel in kernels]))
    score(faults, kernels)


if __name__ == "__main__":
    main()
