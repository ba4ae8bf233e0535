# On onnx, output is 16677181699666570, expected 16677181699666569
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, exponent):
    return torch.pow(x, exponent)

def inputs():
    x = torch.tensor(-3, dtype=torch.int64)
    exponent = torch.tensor(34, dtype=torch.int64)
    return x, exponent

class Model(torch.nn.Module):
    def forward(self, x, exponent):
        return fn(x, exponent)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
