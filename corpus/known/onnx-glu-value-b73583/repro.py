# aten.glu.default on onnx: output is 0.000661760569, expected 0.000661723929; off by 629 ulps, eager by 0.46,
# budget 39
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
