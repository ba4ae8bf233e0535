# On onnx, output[0, 0, 1, 0] is 1.33333, expected 1 (6 of 8 elements are wrong); off by 0.333 (33%), rounding
# explains 4.3e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.0], align_corners=True, mode='bilinear', antialias=True)

def inputs():
    x = torch.tensor([[[[1.0], [2.0]]]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 1, 0], expected[0, 0, 1, 0], equal_nan=True)
