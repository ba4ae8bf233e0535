# On onnx, output 0 is float32, expected bfloat16
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, weight, grad_out, mean, rstd):
    return torch.ops.aten.native_group_norm_backward.default(grad_out, x, mean, rstd, weight, 1, 1, 1, 1, [True, True, True])

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    weight = torch.tensor([1.0])
    grad_out = torch.tensor([[1.0]], dtype=torch.bfloat16)
    mean = torch.tensor([[1.0]])
    rstd = torch.tensor([[316.22775]])
    return x, weight, grad_out, mean, rstd

class Model(torch.nn.Module):
    def forward(self, x, weight, grad_out, mean, rstd):
        return fn(x, weight, grad_out, mean, rstd)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*inputs())[0]
actual = tested(*inputs())[0]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
