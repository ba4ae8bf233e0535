# On onnx, output is -0.0001000000006, expected -0.0001000000000; off by 6.1e-13 (6.1e-09 of it), rounding
# explains 1.4e-18
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1, x2):
    return torch.cosine_similarity(x1, x2, 0)

def inputs():
    x1 = torch.tensor([1.0], dtype=torch.float64)
    x2 = torch.tensor([-1e-12], dtype=torch.float64)
    return x1, x2

class Model(torch.nn.Module):
    def forward(self, x1, x2):
        return fn(x1, x2)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.4e-18, equal_nan=True)
