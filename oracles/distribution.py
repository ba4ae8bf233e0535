"""Does a random operator draw from the right distribution?"""

import math
from collections.abc import Mapping

import torch

from difftest.core import tensors
from difftest.core.outcome import Run
from difftest.core.verdict import Verdict, fail
from difftest.oracles import metadata
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes
from difftest.semantics import laws, operators

# The chance that one check accuses an honest generator: a billion checks raise no alarm 999 times in 1,000.
FALSE_ALARM = 1e-12
# Enough to see a distribution function that is off by 0.06 anywhere.
_DRAWS = 6000
_MOST_RUNS = 64
# A 16-bit uniform number has only 256 to 2,048 values to compare a probability with.
_COARSENESS = 0.01


def _law(check: Check) -> laws.Law | None:
    single = len(check.case.calls) == 1 and check.baseline.random
    return laws.LAWS.get(operators.stem(check.case.ops[0])) if single else None


def plan(check: Check) -> Mapping[str, Run]:
    if _law(check) is None or not check.thorough:
        return {}
    output = check.baseline.eager.outputs[0]
    assert output is not None
    runs = min(_DRAWS // max(output.numel(), 1) + 1, _MOST_RUNS)
    return {f"draw {index}": Run(guarded=False) for index in range(runs)}


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    if (law := _law(check)) is None:
        return None
    runs = [outcomes[name] for name in (MAIN, *plan(check))]
    runs = [run for run in runs if run.error is None and metadata.compare(check, run) is None]
    outputs = [
        torch.stack([t for run in runs if (t := run.outputs[i]) is not None]) for i in metadata.judged_outputs(check)
    ]
    if not outputs[0].numel():
        return Verdict("pass")
    call = check.case.calls[0]
    found = law(operators.bind(str(call.target), *operators.arguments(call, check.values, (), tensors.CPU)), outputs)
    below, above, possible = torch.broadcast_tensors(found.below, found.above, found.possible)
    if not possible.all():
        return fail("value", "it gives values that this random operator never gives", question="distribution")
    repeated = len(runs) > 1 and tensors.same_bits(outputs[0][1:], outputs[0][:-1])
    if repeated and float((above[0] - below[0]).log().sum()) * (len(runs) - 1) < math.log(FALSE_ALARM):
        return fail("value", f"all of {len(runs)} calls give the same random numbers", question="varies")
    if found.discrete:  # a uniform place within each value's share makes the quantiles exactly uniform
        spot = torch.rand(below.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        below = above = below + spot * (above - below)
    count = below.numel()
    ranks = torch.arange(1, count + 1) / count
    gap = max(
        float((ranks - above.flatten().sort().values).max()),
        float((below.flatten().sort().values - ranks).max()),
    )
    # The Dvoretzky-Kiefer-Wolfowitz bound, in the form that holds for draws from unequal distributions.
    bound = math.sqrt(math.log(2 * math.e / FALSE_ALARM) / (2 * count)) + _COARSENESS
    if gap > bound:
        message = f"over {count} draws its distribution function is off by {gap:.2f}, where chance explains {bound:.2f}"
        return fail("value", message, question="distribution")
    return Verdict("pass", used=gap / bound)


ORACLE = Oracle("distribution", judge, plan)
