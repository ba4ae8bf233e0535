# On onnx, output 2 is 1.81818e+09, expected 1e+06; off by 1.8e+09, rounding explains 2.2
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.native_group_norm(x, None, None, 1, 2, 1, 1, 1e-12)

def inputs():
    x = torch.tensor([[1e-10, -1e-09]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[2].to(torch.float32)
actual = tested(*inputs())[2]
torch.testing.assert_close(actual, expected, rtol=0, atol=2.2, equal_nan=True)
