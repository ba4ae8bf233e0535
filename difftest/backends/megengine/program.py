"""A case as a MegEngine program. The other interpreter is given the same text that a reproducer shows."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.backends.megengine import neural, pointwise  # noqa: F401 (they fill the table)
from difftest.backends.megengine.operands import EVERY, TRANSLATORS, Limit, Operand, Site, need
from difftest.core import dtypes
from difftest.core.case import Case, InputRef, ResultRef
from difftest.core.errors import first_line
from difftest.core.runtime import tensors
from difftest.core.text import literals, source
from difftest.semantics import operators, validity

MODES = ("eager", "trace", "symbolic")
# These have no derivative at a zero or a tie, where MegEngine and PyTorch choose different subgradients.
_KINKED = ("abs", "maximum", "minimum", "pow", "max_pool1d", "max_pool2d")
_IMPORTS = {
    "inf": "from math import inf",
    "nan": "from math import nan",
    "megengine": "import megengine",
    "F": "import megengine.functional as F",
    "np": "import numpy as np",
    "Tensor": "from megengine import Tensor",
    "GradManager": "from megengine.autodiff import GradManager",
    "dtype": "from megengine.core.tensor import dtype",
    "trace": "from megengine.jit import trace",
    "quantized": "from megengine.module import quantized",
}


@dataclass(frozen=True, slots=True)
class Program:
    """A case in MegEngine source, as `translate` gives it."""

    parameters: Sequence[str]
    body: Sequence[str]
    outputs: Sequence[Operand]
    limits: Sequence[Limit]
    differentiated: Sequence[int]  # the inputs whose gradients `backward` gives; none if it has no backward
    kinked: bool  # whether a zero or a tie among the inputs leaves it a choice of gradients

    def lines(self, mode: str, backward: bool = True) -> list[str]:
        """The lines that define `fn`, perhaps `backward`, and `run`, which calls either on NumPy arrays."""
        names, results = ", ".join(self.parameters), ", ".join(map(str, self.outputs))
        decorator = [] if mode == "eager" else [f"@trace(symbolic={mode == 'symbolic'})"]
        body = [f"    {line}" for line in self.body]
        lines = [*decorator, f"def fn({names}):", *body, f"    return [{results}]", ""]
        if backward and self.differentiated:
            wanted = [self.parameters[index] for index in self.differentiated]
            lines += [*decorator, f"def backward({names}, upstream):"]
            lines += [f"    with GradManager().attach([{', '.join(wanted)}]) as manager:"]
            lines += [*(f"    {line}" for line in body), f"        manager.backward({self.outputs[0]}, upstream)"]
            gradient = "F.zeros_like(x) if x.grad is None else x.grad"  # a step function leaves none
            lines += [f"    return [{gradient} for x in [{', '.join(wanted)}]]", ""]
        call = "function(*[Tensor(array, no_cache=True) for array in arrays])"
        lines += ["def run(function, arrays):"]
        lines += [f"    return [result.numpy() for result in {call}]"]
        return ["megengine.set_default_device('cpu0')", "", *lines]


def with_imports(lines: Sequence[str], more: Sequence[str] = ()) -> str:
    text = "\n".join(lines)
    needed = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\b", text)]
    return "\n".join([*more, *needed, "", text, ""])


@functools.lru_cache(maxsize=64)
def translate(case: Case) -> Program:
    """The case as a program. Raises `NotImplementedError`, saying what MegEngine lacks, if there is none."""
    need(len(case.steps) == 1, "build for many sizes")
    case = case.at(0)
    for call in case.calls:
        need(call.target in TRANSLATORS, str(call.target))
    for item in case.inputs:
        need(item.dtype in (*EVERY, torch.int64), dtypes.name(item.dtype))
    names = source.parameter_names(case)
    inputs = [Operand(names[i], item.dtype, item.sizes, i) for i, item in enumerate(case.inputs)]
    results: list[Operand] = []

    def operand(leaf: Any) -> Any:
        if isinstance(leaf, ResultRef):
            return results[leaf.call]
        return inputs[leaf.index] if isinstance(leaf, InputRef) else leaf

    sites = []
    for call, eager in zip(case.calls, _eager_results(case), strict=True):
        named = {key: literals.map_leaves(operand, value) for key, value in operators.named_arguments(call).items()}
        site = Site(operators.stem(str(call.target)), named, eager.dtype, tuple(eager.shape), f"t{len(results)}")
        expression = TRANSLATORS[str(call.target)](site)
        site.lines.append(f"{site.name} = {expression}")
        results.append(Operand(site.name, site.dtype, site.shape))
        sites.append(site)
    outputs = [operand(output) for output in case.outputs]
    # Beside its first result, a case may return only the inputs that it wrote to.
    plain = outputs[0].dtype.is_floating_point and all(output.index is not None for output in outputs[1:])
    wanted = [index for index, item in enumerate(case.inputs) if item.requires_grad]
    kinked = [site for site in sites if site.stem in _KINKED]
    # Only the inputs can be looked at for kinks.
    at_kinks = [value for site in kinked for value in site.arguments.values() if isinstance(value, Operand)]
    plain = plain and all(value.index is not None for value in at_kinks)
    return Program(
        names,
        [line for site in sites for line in site.lines],
        outputs,
        [limit for site in sites for limit in site.limits],
        wanted if plain and all(site.differentiable for site in sites) else (),
        bool(kinked),
    )


def _eager_results(case: Case) -> list[torch.Tensor]:
    """Each call's result in eager, which gives its dtype and shape."""
    every_result = replace(case, outputs=tuple(map(ResultRef, range(len(case.calls)))))
    try:
        with torch.random.fork_rng(devices=[]):
            results = operators.execute(every_result, validity.ones(case), tensors.CPU)
    except Exception as error:
        raise NotImplementedError(f"eager rejects the case when its values are ones: {first_line(error)}") from error
    return list(results) if len(case.calls) > 1 else [results]
