# On onnx, output is 0.313262, expected 0.363262; off by 0.05 (14%), rounding explains 1.6e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, target):
    return torch.nn.functional.cross_entropy(x, target, label_smoothing=0.1)

def inputs():
    x = torch.tensor([[1.0, 2.0]])
    target = torch.tensor([1], dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
