# On onnx, output is int32, expected float32
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, exponent):
    return torch.pow(x, exponent)

def inputs():
    x = torch.tensor(1, dtype=torch.int32)
    exponent = torch.tensor(1.0)
    return x, exponent

class Model(torch.nn.Module):
    def forward(self, x, exponent):
        return fn(x, exponent)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
