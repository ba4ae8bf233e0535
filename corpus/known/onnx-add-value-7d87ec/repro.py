# On onnx, output is 1.100000001, expected 1.100000000; off by 1.5e-09 (1.4e-09 of it), rounding explains
# 5e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, other):
    return x.add_(other, alpha=0.1)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    other = torch.tensor(1.0, dtype=torch.float64)
    return x, other

class Model(torch.nn.Module):
    def forward(self, x, other):
        return fn(x, other)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5e-15, equal_nan=True)
