# On onnx, output is 1.00049e-06, expected 1.0005e-06; off by 1.3e-11 (1.3e-05 of it), rounding explains
# 2.3e-12
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.special.xlog1py(x, x)

def inputs():
    x = torch.tensor(-0.001)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.4e-12, equal_nan=True)
