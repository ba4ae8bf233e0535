# On onnx, output is 0.301029991, expected 0.301029996; off by 4.2e-09 (1.4e-08 of it), rounding explains
# 1.6e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.log10(x)

def inputs():
    x = torch.tensor(2.0, dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.6e-15, equal_nan=True)
