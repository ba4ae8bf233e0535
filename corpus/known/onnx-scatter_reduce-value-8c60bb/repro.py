# On onnx, output is 1.1, expected 1.05; off by 0.05 (5%), rounding explains 1.9e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, index, src):
    return torch.scatter_reduce(x, 0, index, src, 'mean')

def inputs():
    x = torch.tensor(1.0)
    index = torch.tensor(0, dtype=torch.int64)
    src = torch.tensor(1.1)
    return x, index, src

class Model(torch.nn.Module):
    def forward(self, x, index, src):
        return fn(x, index, src)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.9e-06, equal_nan=True)
