"""`repro.py`: a finding as a script that needs the backend's packages and the user's own file, never difftest."""

import re
import textwrap
from collections.abc import Sequence

from difftest.core import literals, loading, source
from difftest.core.case import Call, Case, Function, Values
from difftest.core.finding import Finding
from difftest.report import spelling, tensor_text
from difftest.report.comparisons import COMPARISONS, Facts, Manner
from difftest.report.tensor_text import Files
from difftest.semantics.own_operators import OWN_OPERATORS

SCRIPT = "repro.py"
_DIRTY = "ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage"
_PINNED = [
    "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False",
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
]


def write(finding: Finding, facts: Facts, manner: Manner, imports: Sequence[str], tested: Sequence[str]) -> Files:
    """The script and its data files, by name. Raises `NotImportable` where no script is possible."""
    case, files = finding.case, Files()
    assert case is not None
    needed = ["import torch"]
    for name in finding.setup.get("imports", ()):
        needed += loading.Location(name, "").script()[0] if name.endswith(".py") else [f"import {name}"]

    def spell(call: Call, arguments: list[str]) -> str:
        if not isinstance(call.target, Function):
            return spelling.speller(manner.spelling or {})(call, arguments)
        lines, name = loading.script_for(call.target.callable)
        needed.extend(lines)
        return f"{name}({', '.join(arguments)})"

    blocks = [source.copy_of(OWN_OPERATORS[op]) for op in dict.fromkeys(case.ops) if op in OWN_OPERATORS]
    blocks.append(source.definition(case, "fn", facts.device, spell))
    every = [*facts.earlier, finding.sample.values]
    names = ["inputs", *(f"step{step + 1}" for step in range(1, len(every) - 1)), "later"][: len(every)]
    blocks += [_inputs(name, case, step, every[step], facts, manner, files) for step, name in enumerate(names)]
    ending = [*tested, *(f"tested(*{name}())" for name in names[:-1])]
    ending += [f"fn = torch.autocast({facts.device.partition(':')[0]!r}, {facts.autocast})(fn)"] * bool(facts.autocast)
    ending += _PINNED * facts.device.startswith("cuda")
    if manner.poisoned and facts.device == "cpu" and finding.verdict.evidence.question == "close":
        needed.append("import ctypes")
        ending.append(_DIRTY)
    comparison = COMPARISONS[finding.verdict.evidence.question](finding, case, facts, manner, files)
    blocks.append([*ending, *[""] * comparison[0].startswith("def "), *comparison])
    text = "\n\n".join("\n".join(block) for block in blocks)
    if constants := [name for name in ("inf", "nan") if re.search(rf"(?<![\w.]){name}\b", text)]:
        needed.insert(0, f"from math import {', '.join(constants)}")
    head = [*_heading(finding), *dict.fromkeys([*needed, *imports])]
    return {SCRIPT: ("\n".join(head) + f"\n\n{text}\n").encode(), **files}


def _heading(finding: Finding) -> list[str]:
    found = finding.environment
    versions = ", ".join(f"{name} {found[name]}" for name in ("torch", "onnxscript", "onnxruntime") if name in found)
    what = f"{', '.join(finding.ops)} on {finding.backend}: {finding.verdict.message}"
    lines = textwrap.wrap(what, 108, max_lines=2, placeholder=" ...")
    lines.append(f"Seen with {versions} on {found.get('gpu') or found.get('vector_width', 'a CPU')}.")
    lines += ["It holds your own data: look before you share it."] * finding.sample.users
    return [f"# {line}" for line in lines]


def _inputs(name: str, case: Case, step: int, values: Values, facts: Facts, manner: Manner, files: Files) -> list[str]:
    items, names = case.steps[step].inputs, source.parameter_names(case)
    lines = tensor_text.inputs(items, names, values, facts.device, manner.poisoned, files)
    returned = [*names[: len(items)], *map(literals.to_python, case.steps[step].scalars)]
    result = f"({returned[0]},)" if len(returned) == 1 else ", ".join(returned) or "()"
    return [f"def {name}():", *(f"    {line}" for line in lines), f"    return {result}"]
