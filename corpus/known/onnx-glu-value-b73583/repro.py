# On onnx, output is 0.000661761, expected 0.000661724; off by 3.7e-08 (5.5e-05 of it), rounding explains
# 2.3e-09
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.glu(x, 0)

def inputs():
    x = torch.tensor([1.0, -7.32])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.3e-09, equal_nan=True)
