# On onnx, output is 64, expected -0.15625; off by 64, rounding explains 1
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor(847019460.0)
    other = torch.tensor(-0.6855469)
    return x, other

class Model(torch.nn.Module):
    def forward(self, x, other):
        return fn(x, other)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.1, equal_nan=True)
