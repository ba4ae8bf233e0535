# On onnx, output is -1.00136e-05, expected -9.99995e-06; off by 1.4e-08 (1.4e-03 of it), rounding explains
# 2.3e-11
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.special.expm1(x)

def inputs():
    x = torch.tensor(-1e-05)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.4e-11, equal_nan=True)
