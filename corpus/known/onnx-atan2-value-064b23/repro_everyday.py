# On onnx, output is -3.14159, expected 3.14159; off by 6.28 (200%), eager by 8.7e-08, rounding explains
# 7.4e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, other, out):
    return torch.atan2(x, other, out=out)

def inputs():
    x = torch.tensor([[0.0]])
    other = torch.tensor([[-3.0]])
    out = torch.tensor([[1.0]])
    return x, other, out

class Model(torch.nn.Module):
    def forward(self, x, other, out):
        return fn(x, other, out)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
