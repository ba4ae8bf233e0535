"""`repro.py`: a finding as a script that needs the backend's packages and the user's own file, never difftest."""

import re
import textwrap
from collections.abc import Mapping, Sequence

import torch

from difftest.core.case import Call, Case, Function, Values
from difftest.core.context import code, draws
from difftest.core.finding import Finding
from difftest.core.fingerprint import device_type
from difftest.core.runtime import precision
from difftest.core.text import literals, source
from difftest.core.user_code import loading
from difftest.repro import comparisons, tensor_text
from difftest.repro.sides import Facts, Sides, Style
from difftest.repro.tensor_text import Files
from difftest.semantics import custom_operators, own_operators

SCRIPT = "repro.py"
INTERPRETED = "repro_interpreted.py"  # beside it, where `SCRIPT` needs a device that the backend only imitates
EVERYDAY = "repro_everyday.py"  # beside it, for the example that earns a finding its rank
_DIRTY = "ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage"


def write(finding: Finding, facts: Facts, style: Style, imports: Sequence[str], tested: Sequence[str]) -> Files:
    """The script and its data files, by name. Raises `NotImportable` where no script is possible."""
    case, verdict, files = finding.observed.case, finding.observed.verdict, Files()
    assert case is not None
    needed = ["import torch"]
    for name in finding.observed.setup.get("imports", ()):
        needed += loading.import_lines(name)

    def spell(call: Call, arguments: list[str]) -> str:
        if not isinstance(call.target, Function):
            return style.spell(call, arguments)
        lines, name = loading.script_for(call.target.callable)
        needed.extend(lines)
        return f"{name}({', '.join(arguments)})"

    blocks = [source.copy_of(own) for op in dict.fromkeys(case.ops) for own in own_operators.definitions(op)]
    blocks += map(source.copy_of, case.transform.functions if case.transform else ())
    if any(map(custom_operators.is_custom, case.ops)):
        blocks.append([*source.copy_of(custom_operators.define_operators), "", "define_operators()"])
    blocks += filter(None, [code.state(case), code.definition(case, "fn", facts.device, spell)])
    every = [*facts.earlier, finding.observed.sample.values]
    names = ["inputs", *(f"step{step + 1}" for step in range(1, len(every) - 1)), "later"][: len(every)]
    blocks += [_inputs(name, case, step, every[step], facts, style, files) for step, name in enumerate(names)]
    # The flags come first: Dynamo would compile again if they changed, and a fault of the earlier build would vanish.
    flags = precision.SCRIPT if device_type(facts.device) == "cuda" else ()
    ending = [*flags, *tested, *(f"tested(*{name}())" for name in names[:-1])]
    ending += [line for change in code.changes(case) for line in ("tested(*inputs())", *change)]
    if case.context.draws:
        given = draws.given(case, [torch.empty(0) for _ in case.context.draws])
        blocks.append(code.definition(given, "given_draws", facts.device, spell))
        ending.append(f"drawn = [tested(*inputs())[position] for position in {draws.positions(case)}]")
        ending.append("fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn")
    if facts.autocast:
        ending.append(f"fn = torch.autocast({facts.device.partition(':')[0]!r}, {facts.autocast})(fn)")
    if style.poisoned and facts.device == "cpu" and verdict.evidence.question == "close":
        needed.append("import ctypes")
        ending.append(_DIRTY)
    comparison = comparisons.write(finding, Sides(case, verdict, facts, files), style.reference)
    needed += filter(_is_future, comparison)
    comparison = [line for line in comparison if not _is_future(line)]
    blocks.append([*ending, "", *comparison] if comparison[0].startswith("def ") else ending + comparison)
    text = "\n\n".join("\n".join(block) for block in blocks)
    if constants := [name for name in ("inf", "nan") if re.search(rf"(?<![\w.]){name}\b", text)]:
        needed.insert(0, f"from math import {', '.join(constants)}")
    statements = sorted(dict.fromkeys([*needed, *imports]), key=lambda line: not _is_future(line))
    head = "\n".join([*_heading(finding), *statements]).rstrip()
    return {SCRIPT: f"{head}\n\n{text}\n".encode(), **files}


def as_everyday(files: Mapping[str, bytes]) -> Files:
    """Of another finding's files, the script for its example under the name `EVERYDAY`, if it needs no data files."""
    script = files.get(EVERYDAY) or files.get(SCRIPT)
    return {EVERYDAY: script} if script and not tensor_text.data_files(script, files) else {}


def _is_future(line: str) -> bool:
    """An excerpt of the user's file may bring a `__future__` import, which must come first in the script."""
    return line.startswith("from __future__ ")


def _heading(finding: Finding) -> list[str]:
    found = finding.observed.environment
    versions = ", ".join(f"{name} {found[name]}" for name in ("torch", "onnxscript", "onnxruntime") if name in found)
    what = f"On {finding.backend}, {finding.observed.verdict.message}"
    lines = textwrap.wrap(what, 108, max_lines=2, placeholder=" ...")
    lines.append(f"Seen with {versions} on {found.get('gpu') or found.get('vector_width', 'a CPU')}.")
    if finding.observed.sample.users:
        lines.append("It holds your own data: look before you share it.")
    return [f"# {line}" for line in lines]


def _inputs(name: str, case: Case, step: int, values: Values, facts: Facts, style: Style, files: Files) -> list[str]:
    items, names = case.steps[step].inputs, source.parameter_names(case)
    # After a graph break an input may overlap its own views, and AOTAutograd then looks at what it is a view of.
    lines = tensor_text.inputs(items, names, values, facts.device, style.poisoned, files, bool(case.context.breaks))
    for index in case.context.parameters:
        lines.append(f"{names[index]} = torch.nn.Parameter({names[index]}, {items[index].requires_grad})")
    returned = [*names[: len(items)], *map(literals.to_python, case.steps[step].scalars)]
    result = ", ".join(returned) if len(returned) > 1 else literals.as_tuple(returned)
    return [f"def {name}():", *(f"    {line}" for line in lines), f"    return {result}"]
