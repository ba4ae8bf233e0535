"""The shortcuts that torch may take on CUDA, such as TF32. Left on, they would be blamed on the backend.

torch has an older and a newer set of flags for TF32. Reading an older flag raises while the two sets disagree, and
Inductor reads both, so both are set here.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_REDUCTIONS = ("allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction")
SHORTCUTS = ("allow_tf32", "allow_fp16_accumulation", *_REDUCTIONS)
# What `switch_off` does, as the lines of a reproducer.
SCRIPT = (
    'torch.set_float32_matmul_precision("highest")',
    "torch.backends.cudnn.allow_tf32 = False",
    'torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"',
    "torch.backends.cuda.matmul.allow_fp16_accumulation = False",
    *(f"torch.backends.cuda.matmul.{name} = False" for name in _REDUCTIONS),
)


def switch_off() -> None:
    exec("\n".join(SCRIPT), {"torch": torch})


@contextlib.contextmanager
def pinned(device: torch.device) -> Iterator[None]:
    """Switches the shortcuts off, and afterwards puts back what the user had set, through either set of flags."""
    if device.type != "cuda":
        yield
        return
    backends: Any = torch.backends
    matmul = backends.cuda.matmul
    newer = [(o, o.fp32_precision) for o in (matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)]
    others = {name: _reduction(name) for name in _REDUCTIONS}
    others["allow_fp16_accumulation"] = matmul.allow_fp16_accumulation
    for owner, _ in newer:  # with these out of the way, the older flags can be read
        owner.fp32_precision = "ieee"
    older_matmul, older_cudnn = torch.get_float32_matmul_precision(), _cudnn_allows_tf32()
    switch_off()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older_matmul)
        backends.cudnn.allow_tf32 = older_cudnn
        for owner, value in newer:
            owner.fp32_precision = "none"  # it may only have inherited its value, and should go on doing so
            if owner.fp32_precision != value:
                owner.fp32_precision = value
        for name, allowed in others.items():
            setattr(matmul, name, allowed)


def _reduction(name: str) -> bool | tuple[bool, bool]:
    """The flag in the form that sets it again. Its second half is for split-K."""
    allowed = bool(getattr(torch.backends.cuda.matmul, name))
    return allowed if getattr(torch.backends.cuda.matmul, f"{name}_split_k", True) else (allowed, False)


def _cudnn_allows_tf32() -> bool:
    try:
        return bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:  # it disagrees with the newer flags, which are off
        return True
