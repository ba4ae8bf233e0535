# On onnx, output 0 is 1.79999995, expected 1.80000000; off by 4.8e-08 (2.6e-08 of it), rounding explains
# 7.8e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(weight, indices, offsets):
    return torch.embedding_bag(weight, indices, offsets)

def inputs():
    weight = torch.tensor([[1.8]], dtype=torch.float64)
    indices = torch.tensor([0], dtype=torch.int64)
    offsets = torch.tensor([0], dtype=torch.int64)
    return weight, indices, offsets

class Model(torch.nn.Module):
    def forward(self, weight, indices, offsets):
        return fn(weight, indices, offsets)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])[0]
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=7.9e-15, equal_nan=True)
