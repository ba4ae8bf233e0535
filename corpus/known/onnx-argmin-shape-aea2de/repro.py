# On onnx, output has shape [1], expected [1, 1]
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x3):
    return torch.argmin(x3, None, True)

def inputs():
    x3 = torch.tensor([[1.0]])
    return (x3,)

class Model(torch.nn.Module):
    def forward(self, x3):
        return fn(x3)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
