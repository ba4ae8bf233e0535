# On onnx, output is 0.000123382, expected 0.000123395; off by 1.3e-08 (1.1e-04 of it), rounding explains
# 4.4e-10
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.sigmoid(x)

def inputs():
    x = torch.tensor(-9.0)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.5e-10, equal_nan=True)
