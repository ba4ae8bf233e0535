# On onnx, output is nan, expected 1
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
from math import inf
import torch

def fn(mat, vec, x):
    return torch.addmv(x, mat, vec, beta=0)

def inputs():
    mat = torch.tensor([[1.0]])
    vec = torch.tensor([1.0])
    x = torch.tensor([-inf])
    return mat, vec, x

class Model(torch.nn.Module):
    def forward(self, mat, vec, x):
        return fn(mat, vec, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.3e-06, equal_nan=True)
