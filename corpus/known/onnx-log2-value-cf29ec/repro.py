# On onnx, output is -0.7369655921, expected -0.7369655942; off by 2e-09 (2.7e-09 of it), rounding explains
# 4.7e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.log2(x)

def inputs():
    x = torch.tensor(0.6000000000000001, dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.7e-15, equal_nan=True)
