"""Kernels with one planted fault each, and honest ones that only differ from eager.

A tester is scored by how many of `FAULTY` it accuses, and how few of `HONEST`.
"""

from . import faulty, honest
from .faulty.state import reset
from .registry import FAULTY, HONEST, Call, Kernel

__all__ = ["FAULTY", "HONEST", "Call", "Kernel", "faulty", "honest", "reset"]
