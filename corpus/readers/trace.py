"""The operator traces of pytorch/benchmark: one file a model, with `Operator:` and `cnt:` lines."""

import re
from collections.abc import Iterator
from pathlib import Path

from difftest.core.record import Record
from difftest.corpus.readers import arguments, fields, retired, text
from difftest.corpus.readers.fields import Unreadable, excerpt

_OPERATOR = re.compile(r"operator\s*:(.*)", re.IGNORECASE)
_CALL = re.compile(r"cnt\s*:\s*([1-9][0-9]{0,17})\s*,(.*)", re.IGNORECASE)
_START = re.compile(r"^[^\S\n]*(operator|cnt)[^\S\n]*:", re.IGNORECASE | re.MULTILINE)
# The table form of the same traces names their models like this.
_SUITES = {"hf_train": "HuggingFace/", "timm_train": "TIMM/", "torchbench_train": "TorchBench/"}


def recognises(head: str) -> bool:
    return bool(_START.search(head))


def read(path: Path, content: str) -> Iterator[Record]:
    model = _SUITES.get(path.absolute().parent.name, "") + text.stem(path).removesuffix("_training")
    op = None
    for number, line in enumerate(map(str.strip, content.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        with fields.at(path, number):
            if call := _CALL.fullmatch(line):
                if op is None:
                    raise Unreadable("a call comes before any `Operator:` line")
                yield retired.record(op, *arguments.parse(call[2]), model, int(call[1]))
            elif heading := _OPERATOR.fullmatch(line):
                op = fields.operator(heading[1])
            elif op is not None or recognises(line) or "T(" in line:  # anything else up here is a title
                raise Unreadable(f"expected `Operator: NAME` or `cnt: N, (args, kwargs)`, not {excerpt(line)}")
