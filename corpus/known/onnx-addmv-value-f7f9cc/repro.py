# On onnx, output is 16777217, expected 16777218
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(mat, vec, x):
    return torch.addmv(x, mat, vec, beta=16777217)

def inputs():
    mat = torch.tensor([[1]], dtype=torch.int32)
    vec = torch.tensor([1], dtype=torch.int32)
    x = torch.tensor([1], dtype=torch.int32)
    return mat, vec, x

class Model(torch.nn.Module):
    def forward(self, mat, vec, x):
        return fn(mat, vec, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
