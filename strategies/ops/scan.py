"""Scans."""

from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("cumsum cumsum_ cumsum.out cumprod cummax cummin logcumsumexp")
def scan(d: Draw) -> Arguments:
    shape = d.shape("self")
    named = {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape))}
    if "self" in d.written:
        return named | {"dtype": d.dtype if d.present("dtype", 25) else None}
    return named | {"dtype": operands.accumulation_dtype(d) if d.has("dtype") else None}
