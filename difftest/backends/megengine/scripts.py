"""Writes MegEngine's reproducers. MegEngine and torch seldom share an interpreter, so `repro.py` starts a second."""

import io
from collections.abc import Sequence

import numpy as np
import torch

from difftest.backends.base import Script
from difftest.backends.megengine.program import Program, with_imports
from difftest.core import dtypes
from difftest.core.text import literals
from difftest.core.verdict import Evidence

ALONE = "repro_megengine.py"
_MOST_LITERAL = 96

_ANSWERING = """
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, 9)  # a hang must not outlive this script
for name, given in map(json.loads, sys.stdin):
    try:
        results = run(globals()[name], [np.array(values, kind).reshape(shape) for kind, shape, values in given])
        print(json.dumps([(one.dtype.name, one.shape, one.tolist()) for one in results]), flush=True)
    except Exception as error:
        print(json.dumps({type(error).__name__: str(error.__cause__ or error)}), flush=True)"""

_ASKING = """
def megengine(name, *args):
    given = [(str(x.dtype)[6:].replace("int64", "int32"), x.shape, x.tolist()) for x in args]
    print(json.dumps([name, given]), file=child.stdin, flush=True)
    answer = json.loads(child.stdout.readline() or json.dumps({"Crash": f"MegEngine's status is {child.wait()}"}))
    for kind in answer if isinstance(answer, dict) else ():
        raise type(kind, (Exception,), {})(answer[kind])
    return tuple(torch.tensor(values, dtype=getattr(torch, kind)).reshape(shape) for kind, shape, values in answer)
"""

_DIFFERENTIATING = """class MegEngine(torch.autograd.Function):
    @staticmethod
    def forward(context, *args):
        context.args = args
        return megengine("fn", *args)

    @staticmethod
    def backward(context, upstream, *others):
        found = iter(megengine("backward", *context.args, upstream))
        return tuple(next(found) if wanted else None for wanted in context.needs_input_grad)
"""


def beside_torch(program: Program, mode: str, python: str, version: str, single: bool) -> Script:
    text = with_imports([*program.lines(mode), _ANSWERING], ["import ctypes, json, sys"])
    lines = [
        f"# This part runs in the interpreter that has MegEngine. It was seen with MegEngine {version}.",
        f'PROGRAM = """\n{text}"""',
        f"python = {python!r}",
        "child = subprocess.Popen([python, '-c', PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)",
        _ASKING,
        *([_DIFFERENTIATING] if program.differentiated else []),
    ]
    call = "MegEngine.apply(*args)" if program.differentiated else "megengine('fn', *args)"
    return Script([*lines, f"tested = lambda *args: {call}{'[0]' if single else ''}"], ["import json, subprocess"])


def alone(
    program: Program, mode: str, arrays: Sequence[np.ndarray], outputs: Sequence[torch.Tensor | None], seen: Evidence
) -> dict[str, bytes]:
    """A script with no torch in it, as MegEngine's maintainers want it. `outputs` are eager's."""
    if seen.subject != "output" or seen.question not in ("close", "shape", "dtype", "call"):
        return {}
    files, lines = {}, [*program.lines(mode, backward=False), ""]
    for name, array in zip(program.parameters, arrays, strict=True):
        if array.size <= _MOST_LITERAL:
            shape = "" if array.size else f".reshape({array.shape})"
            lines.append(f"{name} = np.array({array.tolist()}, {array.dtype.name!r}){shape}")
        else:
            np.save(stream := io.BytesIO(), array)
            files[f"megengine-{name}.npy"] = stream.getvalue()
            lines.append(f"{name} = np.load(__file__[: -len({ALONE!r})] + 'megengine-{name}.npy')")
    if seen.question == "call" and seen.tolerance:
        lines += ["import faulthandler", f"faulthandler.dump_traceback_later({seen.tolerance:g}, exit=True)"]
    call = f"run(fn, [{', '.join(program.parameters)}])"
    lines += [f"{call}  # this call only records, and is still right"] * seen.earlier_calls
    lines.append(f"actual = {call}[{seen.position}]")
    if seen.question != "call" and (eager := outputs[seen.position]) is not None:
        lines.append(f"assert (actual.dtype, actual.shape) == {dtypes.name(eager.dtype), tuple(eager.shape)}, actual")
    if seen.question == "close":
        lines.append(f"expected = {literals.to_python(seen.expected)}  # PyTorch's value at the worst element")
        element = f"float(actual[{seen.element}])"
        lines.append(f"np.testing.assert_allclose({element}, expected, rtol=0, atol={seen.tolerance:.3g})")
    return files | {ALONE: with_imports(lines).encode()}
