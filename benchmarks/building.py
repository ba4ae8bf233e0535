"""Campaigns at their default settings, beside the loop that everyone writes: one build and one set of values a case.

python -m benchmarks.building [--time 60] [BACKEND...]

Each side runs in a process of its own on one core, with an empty compiler cache. Its first build, which probes the
processor, is not timed; generating and judging are. Nothing is reduced, since the loop reduces nothing.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import warnings

OPS = """add.Tensor mul.Tensor div.Tensor where.self clamp.default exp.default log.default sqrt.default tanh.default
relu.default gelu.default silu.default abs.default maximum.default sum.dim_IntList mean.dim amax.default argmax.default
var.correction cumsum.default mm.default bmm.default linear.default conv2d.default avg_pool2d.default max_pool2d.default
layer_norm.default softmax.int cat.default index_select.default gather.default permute.default"""
MOST_SIZES = 32


def built(name, function, arguments):
    """Through the public entry point, with nothing of difftest's."""
    import torch

    if name != "onnx":
        return torch.compile(function, dynamic=name != "compiled", fullgraph=True)

    class Model(torch.nn.Module):
        def forward(self, *given):
            return function(*given)

    return torch.onnx.export(Model().eval(), tuple(arguments), verbose=False)


def loop(plan, name, until):
    import torch

    from difftest.backends import Job
    from difftest.core.runtime import tensors
    from difftest.engine.execution.trials import as_built
    from difftest.engine.sampling.sampler import CaseKey
    from difftest.strategies.tensor import values

    backend, executor, judged = plan.backends[name], plan.executors()[name], 0
    built(name, torch.exp, [torch.ones(9)])(torch.ones(9))
    until.start()
    for index, op in ((index, op) for index in itertools.count() for op in plan.ops[name]):
        if until.over():
            return judged, judged
        case = as_built(next(executor.trials([CaseKey(op, index)])).drawn.case.at(0), backend)
        held, function = values.fill(case, values.Recipe()), Job(case, list).function(tensors.CPU)
        expected = function(*tensors.place(case.inputs, held).tensors)
        arguments = tensors.place(case.inputs, held).tensors
        torch.compiler.reset()
        try:
            actual = built(name, function, arguments)(*arguments)
            torch.testing.assert_close(tensors.flatten(actual), tensors.flatten(expected), equal_nan=True)
        except Exception as error:
            if backend.declines(error):
                continue
        judged += 1


def campaign(plan, name, until):
    import gc

    from difftest.engine.sampling.sampler import CaseKey
    from difftest.engine.workers.sandbox import InProcess
    from difftest.engine.workers.tasks import Worker

    client, schedule = Worker(InProcess(plan.executors)).client(name), plan.schedules(plan.summary())[name]
    list(client.examine([CaseKey("aten.exp.default", 0)]))
    gc.freeze()  # as a sandbox does
    gc.set_threshold(50_000, 20, 20)
    until.start()
    signatures, checks = set(), 0
    while not until.over():
        for _, result in client.examine(schedule.take()):
            signatures |= {(result.op, digest) for digest in sorted(result.judged)[:MOST_SIZES]}
            checks += result.counts["pass"] + result.counts["fail"]
    return len(signatures), checks


class Clock:
    """Counts one side's CPU seconds."""

    def __init__(self, seconds):
        self.seconds, self.started = seconds, None

    def start(self):
        self.started = self.now()

    def now(self):
        """CPU time, the compiler's included."""
        return sum(os.times()[:4])

    def elapsed(self):
        return self.now() - self.started

    def over(self):
        return self.elapsed() > self.seconds


def rates(side, name, seconds):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"TORCHINDUCTOR_CACHE_DIR": cache, "OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        from difftest.engine.campaign import planning

        clock = Clock(seconds)
        counts = side(planning.Plan(planning.Settings(backends=(name,), ops=tuple(OPS.split()))), name, clock)
        return [count / clock.elapsed() for count in counts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["compiled", "onnx", "compiled-dynamic"])
    parser.add_argument("--time", type=float, default=60, help="CPU seconds for each side")
    options = parser.parse_args()
    for name in options.backends:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            theirs, ours = (pool.apply(rates, (side, name, options.time)) for side in (loop, campaign))
        for what, slow, fast in zip(("signatures", "checks"), theirs, ours, strict=True):
            print(f"{name}: {fast:.1f} {what} a second against {slow:.2f}: {fast / slow:.1f}x", flush=True)


if __name__ == "__main__":
    main()
