# aten.embedding_bag.default on onnx: output 0 is 1.79999995, expected 1.8; off by 2.15e+08 ulps, eager by 0,
# budget 35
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
