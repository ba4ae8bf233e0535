"""Whole patterns as people write them, which compilers look for in order to rewrite them.

They follow the patterns that Inductor registers and that can fire on a CPU, the fusions of the ONNX exporter's
optimiser and of ONNX Runtime, and layers that people write by hand. `variations` then changes one thing.
"""

from difftest.strategies.program.rewrites import attention, joins, layers, products, simplified
from difftest.strategies.program.rewrites.writer import PATTERNS, Writer

__all__ = ["PATTERNS", "Writer", "attention", "joins", "layers", "products", "simplified"]
