"""A held-out set: kernels in the manner of CUDA and Triton code, emulated in PyTorch on the CPU.

    python -m benchmarks.gpu_style              # score difftest.check at its default settings
    python -m benchmarks.gpu_style --witnesses  # only verify the labels, with plain torch

Each function is an honest kernel, and its `fault=` switch plants one fault. The kernels are model-written and
model-labelled, without sight of difftest's generator and without running difftest on them. Once the generator has
been tuned on them, a score is no longer a held-out figure and must say so.
"""

from . import attention, losses, matmul, norms, pointwise, scans
from .catalog import FAULTS, KERNELS
from .launch import reset

__all__ = ["FAULTS", "KERNELS", "attention", "losses", "matmul", "norms", "pointwise", "reset", "scans"]
