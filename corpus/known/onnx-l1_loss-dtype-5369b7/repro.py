# On onnx, output is float32, expected float16
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, target):
    return torch.nn.functional.l1_loss(x, target, 0)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float16)
    target = torch.tensor(1.0, dtype=torch.float16)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
