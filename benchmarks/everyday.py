"""What a user waits for: `--help`, a default `check`, and drawing cases from each source.

python -m benchmarks.everyday
"""

import random
import subprocess
import sys
import time
import warnings

import hypothesis
import torch
from hypothesis import strategies as st

import difftest
from difftest import corpus
from difftest.strategies import catalogue
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import Scope

OPS = ("add.Tensor", "gelu.default", "sum.dim_IntList", "mm.default", "_softmax.default", "layer_norm.default")
DRAWS = 300


def seconds(work, clock=time.process_time):
    start = clock()
    work()
    return clock() - start


def from_hypothesis(generator, seen, backend="hypothesis"):
    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=DRAWS, database=None, deadline=None, phases=[hypothesis.Phase.generate], backend=backend
    )
    @hypothesis.given(st.data())
    def draw(data):
        take(generator, lambda count: data.draw(st.sampled_from(range(count))), seen)

    draw()


def from_its_uniform_backend(generator, seen):
    from_hypothesis(generator, seen, "difftest")


def from_seeds(generator, seen):
    for seed in range(DRAWS):
        take(generator, random.Random(seed).randrange, seen)


def take(generator, source, seen):
    try:
        seen.add(generator.draw(source).case)
    except Rejected:
        return


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    hypothesis.settings.register_profile("benchmark", database=None, verbosity=hypothesis.Verbosity.quiet)
    hypothesis.settings.load_profile("benchmark")

    def start(*arguments):
        return min(
            seconds(lambda: subprocess.run([sys.executable, "-P", *arguments], capture_output=True), time.perf_counter)
            for _ in range(3)
        )

    helping, importing = start("-m", "difftest", "--help"), start("-c", "import torch")
    print(f"difftest --help: {helping:.2f} s, {helping / importing:.2f} of importing torch")
    # torch imports much at the first calls of a process, which any test of a kernel pays for.
    took = seconds(lambda: difftest.check(torch.tanh, like="aten.tanh.default", cases=12, gradients=True))
    print(f"a first check of 12 cases: {took:.1f} CPU s")
    for name in OPS:
        op = getattr(getattr(torch.ops.aten, name.split(".")[0]), name.split(".")[1])
        took = seconds(lambda op=op: difftest.check(lambda *args, **kwargs: op(*args, **kwargs), like=op))
        print(f"a default check of {name}: {took:.1f} CPU s")
    generators = [catalogue.generator(f"aten.{name}", corpus.load(), Scope(gradients=False)) for name in OPS]
    for generator in generators:
        from_seeds(generator, set())
    for way in (from_hypothesis, from_its_uniform_backend, from_seeds):
        seen = set()
        took = sum(seconds(lambda g=generator, way=way, seen=seen: way(g, seen)) for generator in generators)
        share = len(seen) / DRAWS / len(OPS)
        print(f"{way.__name__}: {len(seen) / took:.0f} distinct signatures a CPU second, {share:.0%} of draws")


if __name__ == "__main__":
    main()
