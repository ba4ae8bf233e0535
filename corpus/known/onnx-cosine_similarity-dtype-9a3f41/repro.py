# On onnx, output is float32, expected float16
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1, x2):
    return torch.cosine_similarity(x1, x2, 0)

def inputs():
    x1 = torch.tensor([1.0], dtype=torch.float16)
    x2 = torch.tensor([1.0], dtype=torch.float16)
    return x1, x2

class Model(torch.nn.Module):
    def forward(self, x1, x2):
        return fn(x1, x2)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
