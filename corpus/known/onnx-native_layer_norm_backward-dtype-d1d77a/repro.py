# On onnx, output 1 is bfloat16, expected float32
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import nan
import torch

def fn(x, weight, grad_out, mean, rstd):
    return torch.ops.aten.native_layer_norm_backward.default(grad_out, x, [0], mean, rstd, weight, None, [True, True, False])

def inputs():
    x = torch.zeros([0], dtype=torch.bfloat16)
    weight = torch.zeros([0])
    grad_out = torch.zeros([0], dtype=torch.bfloat16)
    mean = torch.tensor([0.0])
    rstd = torch.tensor([nan])
    return x, weight, grad_out, mean, rstd

class Model(torch.nn.Module):
    def forward(self, x, weight, grad_out, mean, rstd):
        return fn(x, weight, grad_out, mean, rstd)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
