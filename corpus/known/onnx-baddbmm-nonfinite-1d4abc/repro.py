# On onnx, output is nan, expected 1
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
from math import nan
import torch

def fn(batch1, batch2, x):
    return torch.baddbmm(x, batch1, batch2, beta=0)

def inputs():
    batch1 = torch.tensor([[[1.0]]])
    batch2 = torch.tensor([[[1.0]]])
    x = torch.tensor([[[nan]]])
    return batch1, batch2, x

class Model(torch.nn.Module):
    def forward(self, batch1, batch2, x):
        return fn(batch1, batch2, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.6e-06, equal_nan=True)
