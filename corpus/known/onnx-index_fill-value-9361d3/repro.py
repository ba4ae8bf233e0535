# On onnx, output is 0.333333343, expected 0.333333333
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, index):
    return torch.index_fill(x, 0, index, 0.3333333333333333)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    index = torch.tensor([0], dtype=torch.int64)
    return x, index

class Model(torch.nn.Module):
    def forward(self, x, index):
        return fn(x, index)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
