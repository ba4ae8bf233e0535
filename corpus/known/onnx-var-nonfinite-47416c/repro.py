# On onnx, output is -0, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x2):
    return torch.var(x2, correction=2)

def inputs():
    x2 = torch.tensor([1.0])
    return (x2,)

class Model(torch.nn.Module):
    def forward(self, x2):
        return fn(x2)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
