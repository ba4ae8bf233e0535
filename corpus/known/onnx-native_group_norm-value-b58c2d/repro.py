# aten.native_group_norm.default on onnx: output 2 is 1.81818189e+09, expected 999999.849; off by 2.91e+10
# ulps, eager by 0.42, budget 35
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
