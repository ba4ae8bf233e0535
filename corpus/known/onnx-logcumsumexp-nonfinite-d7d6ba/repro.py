# On onnx, output[0] is 0.997734, expected 1 (1 of 2 elements are wrong); off by 0.0023 (2.3e-03 of it),
# rounding explains 2.6e-05
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.logcumsumexp(x, 0)

def inputs():
    x = torch.tensor([1.0, 100.0])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=2.6e-05, equal_nan=True)
