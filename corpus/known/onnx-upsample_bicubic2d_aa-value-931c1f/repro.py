# aten._upsample_bicubic2d_aa.vec on onnx: output[0, 0, 0, 0] is 2.5, expected 2.23076923 (2 of 2 elements are
# wrong); off by 1.13e+06 ulps, eager by 0.31, budget 36
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._upsample_bicubic2d_aa.vec(x, None, False, [0.3333333333333333, 2.0])

def inputs():
    x = torch.tensor([[[[1.0], [2.0], [3.0], [4.0]]]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=8.7e-06, equal_nan=True)
