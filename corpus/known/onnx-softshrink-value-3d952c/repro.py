# On onnx, output is 0.998999999953, expected 0.999000000000; off by 4.7e-11 (4.8e-11 of it), rounding
# explains 5.3e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.softshrink(x, 0.001)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.4e-15, equal_nan=True)
