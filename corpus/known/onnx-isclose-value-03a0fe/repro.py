# On onnx, output is 1, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, other):
    return torch.isclose(x, other, 1e-05, 1e-05)

def inputs():
    x = torch.tensor(32767, dtype=torch.int16)
    other = torch.tensor(-1, dtype=torch.int16)
    return x, other

class Model(torch.nn.Module):
    def forward(self, x, other):
        return fn(x, other)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
