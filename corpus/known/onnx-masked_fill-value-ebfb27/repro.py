# On onnx, output is 9.999999939e-09, expected 1.000000000e-08
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, mask):
    return x.masked_fill_(mask, 1e-08)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    mask = torch.tensor(True, dtype=torch.bool)
    return x, mask

class Model(torch.nn.Module):
    def forward(self, x, mask):
        return fn(x, mask)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
