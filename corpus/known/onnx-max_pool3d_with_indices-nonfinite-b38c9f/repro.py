# On onnx, output 0[0, 0, 0, 0, 1] is 1, expected nan (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import nan
import torch

def fn(x):
    return torch.nn.functional.max_pool3d_with_indices(x, [3, 3, 3], [1, 1, 1], [1, 1, 1], [2, 2, 2])

def inputs():
    x = torch.ones([1, 1, 3, 3, 4])
    x[0, 0, 1, 1, 2] = nan
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[0, 0, 0, 0, 1], expected[0, 0, 0, 0, 1], rtol=0, atol=0, equal_nan=True)
