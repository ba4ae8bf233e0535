# On onnx, output is float32, expected int64
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, boundaries):
    return torch.bucketize(x, boundaries)

def inputs():
    x = torch.tensor(1.0)
    boundaries = torch.zeros([0])
    return x, boundaries

class Model(torch.nn.Module):
    def forward(self, x, boundaries):
        return fn(x, boundaries)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
