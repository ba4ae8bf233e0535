# On onnx, output has shape [1], expected [1, 1]
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x2):
    return torch.argmax(x2, None, True)

def inputs():
    x2 = torch.tensor([[1.0]])
    return (x2,)

class Model(torch.nn.Module):
    def forward(self, x2):
        return fn(x2)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
