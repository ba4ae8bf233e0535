# On onnx, output[0, 0, 0, 0] is 2.5, expected 2.23077 (2 of 2 elements are wrong); off by 0.269 (12%),
# rounding explains 8.6e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[0.3333333333333333, 2.0], align_corners=False, mode='bicubic', antialias=True)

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
torch.testing.assert_close(actual, expected, equal_nan=True)
