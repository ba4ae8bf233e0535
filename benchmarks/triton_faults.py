"""Plants twenty faults in the Triton kernels that Inductor writes, and counts those that `compiled-triton` finds.

    python benchmarks/triton_faults.py [WORD ...]

Each fault rewrites the generator's output. It is looked for in one operator's cases, drawn as in a campaign, and counts
as found only if the case that fails passes without it.
"""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._inductor.codegen.triton import TritonKernel

from difftest import corpus
from difftest.backends import CompiledTriton
from difftest.core.tolerances import Tolerances
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.workers.executor import Executor
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope

MOST_CASES = 16
# Each is an operator, a pattern in its kernels, and what is put there.
FAULTS = {
    "a load without its mask": ("add.Tensor", r"(tl\.load\(.*\)), xmask", r"\1, None"),
    "a store without its mask": ("neg.default", r"(tl\.store\(.*), xmask\)", r"\1, None)"),
    "a reduction without its mask": ("logsumexp.default", r"tl\.where\(r0_mask[^,]*, (\w+), 0\)", r"\1"),
    "a mask one too long": ("sigmoid.default", r"xindex < xnumel", r"xindex <= xnumel"),
    "a reduction one too short": ("mean.dim", r"r0_index < r0_numel", r"r0_index < r0_numel - 1"),
    "a stride one too small": ("cat.default", r"(tl\.load\(.*?)\b(\d+)\*(x\d)", r"\1(\2 - 1)*\3"),
    "blocks that skip an element": ("mul.Tensor", r"program_id\(0\) \* XBLOCK", r"program_id(0) * (XBLOCK + 1)"),
    "a bfloat16 accumulator": ("sum.dim_IntList", r"tl\.sum\((\w+), 1\)", r"tl.sum(\1.to(tl.bfloat16), 1)"),
    "float16 statistics": ("native_layer_norm.default", r"tl\.sum\((\w+), 1\)", r"tl.sum(\1.to(tl.float16), 1)"),
    "a maximum that starts at zero": ("amax.default", r'float\("-inf"\)', "0.0"),
    "a minimum that starts at 65504": ("amin.default", r'float\("inf"\)', "65504.0"),
    "an addition that is not atomic": (
        "index_add.default",
        r"tl\.atomic_add\((.*), (\w+), ([\w &]+), sem='relaxed'\)",
        r"tl.store(\1, tl.load(\1, \3) + \2, \3)",
    ),
    "a maximum that drops NaN": ("maximum.default", r"(?:triton_helpers|tl)\.maximum\((\w+, \w+).*", r"tl.maximum(\1)"),
    "a negative index left as it is": ("index.Tensor", r"tl\.where\(tmp\d+, tmp\d+, (tmp\d+)\)", r"\1"),
    "expm1 as exp minus one": ("expm1.default", r"libdevice\.expm1\((\w+)\)", r"(libdevice.exp(\1) - 1)"),
    "halves rounded away from zero": ("round.default", r"libdevice\.nearbyint", "libdevice.round"),
    "a scan from the wrong end": ("cumsum.default", r"(tl\.associative_scan\(.*)\)", r"\1, reverse=True)"),
    "float64 constants in float32": ("gelu.default", r"(tl\.full\(\[1\], \S+) tl\.float64\)", r"\1 tl.float32)"),
    "a loop that drops its last part": (
        "_softmax.default",
        r"range\(0, r0_numel, R0_BLOCK",
        "range(0, r0_numel - r0_numel % R0_BLOCK, R0_BLOCK",
    ),
    "a gradient wrong at zero": ("threshold_backward.default", r"(tmp\d+) <= (tmp\d+)", r"\1 < \2"),
}


@contextlib.contextmanager
def planted(pattern: str, replacement: str) -> Iterator[list[int]]:
    """Gives a list of how many places were changed in each kernel."""
    generate, changes = TritonKernel.codegen_kernel, []

    def faulty(*args: Any, **kwargs: Any) -> str:
        text, count = re.subn(pattern, replacement, generate(*args, **kwargs))
        changes.append(count)
        return text

    with mock.patch.object(TritonKernel, "codegen_kernel", faulty):
        yield changes


def main() -> None:
    warnings.simplefilter("ignore")
    records = corpus.load()

    def failures(key: CaseKey) -> list[Any]:
        executor = Executor(
            CompiledTriton(), torch.device("cpu"), Tolerances(), lambda op: catalogue.generator(op, records, Scope())
        )
        return [failure for _, result in executor.examine([key], False, None) for failure in result.failures]

    def search(op: str, pattern: str, replacement: str) -> tuple[bool, str]:
        reached = 0
        for index in range(MOST_CASES):
            with planted(pattern, replacement) as changes:
                found = failures(CaseKey(op, index))
            reached += any(changes)
            if found and any(changes) and not failures(CaseKey(op, index)):
                return True, f"case {index + 1:2}  {found[0].verdict.kind}: {found[0].verdict.message[:70]}"
        return False, f"MISSED, though it changed {reached} of {MOST_CASES} cases"

    chosen = [name for name in FAULTS if any(word in name for word in sys.argv[1:] or [""])]
    total = 0
    for name in chosen:
        op, pattern, replacement = FAULTS[name]
        is_found, words = search(f"aten.{op}", pattern, replacement)
        total += is_found
        print(f"{name:32} {words}", flush=True)
    print(f"{total} of {len(chosen)} faults were found")


if __name__ == "__main__":
    main()
