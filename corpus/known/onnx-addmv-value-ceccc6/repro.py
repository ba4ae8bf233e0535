# On onnx, output is 1.100000001, expected 1.100000000; off by 1.5e-09 (1.4e-09 of it), rounding explains
# 7.6e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(mat, vec, x):
    return torch.addmv(x, mat, vec, beta=0.1)

def inputs():
    mat = torch.tensor([[1.0]], dtype=torch.float64)
    vec = torch.tensor([1.0], dtype=torch.float64)
    x = torch.tensor([1.0], dtype=torch.float64)
    return mat, vec, x

class Model(torch.nn.Module):
    def forward(self, mat, vec, x):
        return fn(mat, vec, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=7.7e-15, equal_nan=True)
