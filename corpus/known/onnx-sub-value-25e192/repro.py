# On onnx, output is 0, expected -1e-08; off by 1e-08 (100%), rounding explains 9.5e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x3):
    return torch.sub(x3, 1e-08)

def inputs():
    x3 = torch.tensor(0.0)
    return (x3,)

class Model(torch.nn.Module):
    def forward(self, x3):
        return fn(x3)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=9.6e-15, equal_nan=True)
