# On onnx, output is 0.99599999981, expected 0.99600000000; off by 1.9e-10 (1.9e-10 of it), rounding explains
# 6.2e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, end):
    return torch.lerp(x, end, 0.001)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    end = torch.tensor(-3.0, dtype=torch.float64)
    return x, end

class Model(torch.nn.Module):
    def forward(self, x, end):
        return fn(x, end)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6.3e-15, equal_nan=True)
