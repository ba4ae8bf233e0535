# On onnx, output[1] is -inf, expected nan (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import inf
import torch

def fn(x):
    return torch.log_softmax(x, 0)

def inputs():
    x = torch.tensor([inf, 1.0], dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=2.3e-308, equal_nan=True)
