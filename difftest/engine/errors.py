"""Turns a backend's exception into a verdict."""

import re
import subprocess

import torch

from difftest.backends.base import Backend, DidNotRun, causes
from difftest.core.errors import first_line
from difftest.core.verdict import Verdict, fail

# What varies between two failures of one cause: sizes, addresses, generated names, dtypes and paths.
_PARTICULARS = re.compile(
    r"/[\w./-]+|0x[0-9a-f]+|\b(?:torch\.)?(?:b?float|u?int|complex)\w*|\b(?:double|bool|Half|BFloat16|Float|Double|Long|Int"
    r"|Short|Char|Byte|Bool)\b|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|%?\w*\d[\w.]*"
)


def verdict(backend: Backend, error: BaseException) -> Verdict:
    # A failed command says only what was run. The error that wraps it has the compiler's words.
    root = [error, *(one for one in causes(error) if not isinstance(one, subprocess.CalledProcessError))][-1]
    if isinstance(root, torch.OutOfMemoryError):
        return Verdict("undecided", message="the device ran out of memory")
    if isinstance(error, DidNotRun) or backend.declines(error):
        return Verdict("unsupported", message=first_line(error if isinstance(error, NotImplementedError) else root))
    text = first_line(root, 400)
    # A compiler's own first line says only that it failed.
    detail = next((line for line in str(root).splitlines()[1:] if "error:" in line), "")
    text += detail and f": {detail.partition('error:')[2].strip()[:200]}"
    # Dynamo names the real error only further down.
    if wrapped := re.search(r"with fake tensors: .*: got (\w+)\(['\"](.*?)(?:\\n|['\"]\))", str(root), re.DOTALL):
        text += f": {wrapped[1]}: {wrapped[2][:200]}"
    return fail("error", text, question="call", expected=type(error).__name__, actual=essence(text))


def essence(text: str) -> str:
    """What two errors of one cause have in common. A list of `A | B` may come in any order, so it ends there."""
    steady = re.split(r"\w+ \| ", text)[0]
    return re.sub(r"[\W_]+", " ", _PARTICULARS.sub(" ", steady)).strip()[:160]


def of_eager(error: BaseException) -> Verdict:
    if isinstance(error, NotImplementedError) and str(error).startswith("Could not run"):
        return Verdict("unsupported", message="eager has no kernel for it on this device")
    if isinstance(error, torch.OutOfMemoryError):
        return Verdict("undecided", message="the device ran out of memory")
    return Verdict("invalid", message=first_line(error))
