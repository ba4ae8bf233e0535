"""`difftest reduce FILE.onnx`: judges a file by itself, and cuts a fault down to a few nodes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from difftest.backends.onnx import runtime
from difftest.core.errors import UsageError
from difftest.core.tolerances import Tolerances
from difftest.engine.storage import store


def reduce(
    path: Path,
    inputs: Path | None,
    isolate: bool,
    tolerances: Mapping[str, Any],
    seconds: float,
    out: Path | None,
    console: Console,
) -> int:
    runtime.require(path.name, ("onnx", "onnxruntime"), [runtime.CPU])
    from difftest.engine.onnx_file import search

    slack = Tolerances.of(**tolerances).slack
    if slack.keys() - {"all"}:
        raise UsageError("--slack takes one factor for an .onnx file")
    options = search.Options(seconds, out or store.ROOT / "compare", inputs, slack.get("all", 1.0), isolate)
    verdict = search.verdict(path.expanduser(), options)
    console.print(str(verdict), markup=False, emoji=False, soft_wrap=True)
    return {"pass": 0, "fail": 1}.get(verdict.status, 3)
