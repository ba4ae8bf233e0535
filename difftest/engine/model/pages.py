"""Writes the page of a verdict that has a table by layer."""

import re
import zlib
from dataclasses import replace
from pathlib import Path

from difftest.core.case import Case
from difftest.core.verdict import Verdict
from difftest.engine.storage import files
from difftest.report import model_page
from difftest.semantics import operators


def with_page(verdict: Verdict, case: Case, backend: str, out: Path) -> Verdict:
    """The name follows from the content, so the page of another verdict is never written over."""
    title = f"{type(operators.callee(case.calls[0].target)).__name__} on {backend}"
    content = model_page.render(title, verdict).encode(errors="replace")
    stem = re.sub(r"\W+", "-", title)[:80]
    path = (out / f"{stem}-{zlib.crc32(content):08x}.html").resolve()
    try:
        files.write_files(path.parent, {path.name: content})
    except OSError as error:
        return replace(verdict, notes=(*verdict.notes, f"the page could not be written: {error}"))
    return replace(verdict, page=path)
