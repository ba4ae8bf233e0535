"""`cuda-ext`: CUDA kernels that ship with difftest. Without a GPU, the same kernel bodies run on the host."""

from collections.abc import Sequence
from pathlib import Path

import torch

from difftest.backends.extension.backend import Extension
from difftest.core import strides
from difftest.core.case import Case, InputRef
from difftest.core.record import Record, TensorSpec
from difftest.core.traits import Traits
from difftest.semantics import operators

SOURCES = Path(__file__).parent / "csrc"
_CONVOLUTION = "aten.convolution.default"
_KERNELS = {
    _CONVOLUTION: "convolution",
    "aten._softmax.default": "softmax",
    "aten.layer_norm.default": "layer_norm",
    "aten.logaddexp.default": "logaddexp",
    "aten.rms_norm.default": "rms_norm",
    "difftest.rotary_embedding.default": "rotary_embedding",
}


class _Bundled(Extension):
    """The bundled kernels, which have no backward and only a 1x1 convolution."""

    traits = Traits(gradients=False)

    def records(self) -> Sequence[Record]:
        """The grouped 1x1 convolution of pytorch/pytorch#9671."""
        shapes = ((128, 128, 32, 32), (128, 32, 1, 1), (128,))
        tensors = (TensorSpec(torch.float32, shape, strides.dense(shape)) for shape in shapes)
        return [Record(_CONVOLUTION, (*tensors, (1, 1), (0, 0), (1, 1), False, (0, 0), 4), model="pytorch#9671")]

    def wants(self, case: Case) -> bool:
        """Most convolutions that are drawn would only be declined."""
        if case.ops != (_CONVOLUTION,):
            return True
        named = operators.named_arguments(case.calls[0])
        weight: InputRef = named["weight"]
        pointwise = case.inputs[weight.index].sizes[2:] == (1, 1)
        return pointwise and not named["transposed"] and not any(named["padding"])


def bundled(sources: Path = SOURCES) -> Extension:
    """The `cuda-ext` backend. Tests give an edited copy of the folder as `sources`."""
    return _Bundled(
        [sources / "operators.cpp", sources / "launch.cu"],
        _KERNELS,
        name="cuda-ext",
        host=True,
        # More than -O1 would mostly be spent on ATen's templates.
        extra_cflags=["-O1"],
        # Line numbers for compute-sanitizer, at no cost in speed.
        extra_cuda_cflags=["-O3", "-lineinfo"],
    )
