# On onnx, output is -0.259181798, expected -0.259181779; off by 1.8e-08 (7.0e-08 of it), rounding explains
# 1.1e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.celu(x)

def inputs():
    x = torch.tensor(-0.30000000000000004, dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-15, equal_nan=True)
