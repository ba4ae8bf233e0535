import io

import torch
from rich.console import Console

from difftest.core.record import Record, TensorSpec
from difftest.corpus import Corpus
from difftest.report.corpus import show


def shown(*records):
    console = Console(file=io.StringIO(), width=100)
    show(Corpus().plus(records), console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_totals_by_operator_and_by_model():
    half, spread = TensorSpec(torch.float16, (4,), (1,), (0,)), TensorSpec(torch.int64, (4,), (0,))
    lines = shown(
        Record("aten.relu.default", (half,), model="a", count=1000),
        Record("aten.relu.default", (half,), model="b", count=2),
        Record("aten.cat.default", ((spread, spread),), model="b"),
    )
    assert "2 2 1,002 f16 aten.relu.default" in lines
    assert "2 2 3 i64 f16 b" in lines
    assert "2 models, 2 operators, 3 records of 1,003 calls" in lines
    assert "Records by layout: contiguous 2, zero-stride 1" in lines
    assert "Records with a dynamic dimension: 2" in lines


def test_names_are_neither_markup_nor_terminal_codes():
    lines = shown(Record("a.b", (), model="[/bold]net:smile:"), Record("a.b", (), model="\x1b[2J"))
    assert "1 1 1 [/bold]net:smile:" in lines
    assert not any("\x1b" in line for line in lines)
