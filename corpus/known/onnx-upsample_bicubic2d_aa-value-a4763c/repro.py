# aten._upsample_bicubic2d_aa.vec on onnx: output[0, 0, 0, 0] is 1.5, expected 1.28787879 (2 of 2 elements are
# wrong); off by 1.8e+06 ulps, eager by 0.3, budget 33
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._upsample_bicubic2d_aa.vec(x, None, False, [2.0, 0.75])

def inputs():
    x = torch.tensor([[[[1.0, 2.0]]]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.9e-06, equal_nan=True)
