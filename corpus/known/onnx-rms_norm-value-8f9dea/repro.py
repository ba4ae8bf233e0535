# On onnx, output is 0.99999500003763, expected 0.99999500003750; off by 1.3e-13 (1.3e-13 of it), rounding
# explains 6.9e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.rms_norm(x, [1], None, 1e-05)

def inputs():
    x = torch.tensor([1.0], dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6.9e-15, equal_nan=True)
