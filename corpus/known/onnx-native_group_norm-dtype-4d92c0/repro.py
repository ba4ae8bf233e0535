# On onnx, output 1 is float16, expected float32
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, weight):
    return torch.native_group_norm(x, weight, None, 1, 1, 1, 1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float16)
    weight = torch.tensor([1.0])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
