# On onnx, output[0, 0, 0, 2] is 1.7, expected 1.3 (8 of 8 elements are wrong); off by 0.4 (31%), rounding
# explains 4.9e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.0], align_corners=True, mode='bicubic', antialias=True)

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
torch.testing.assert_close(actual, expected, equal_nan=True)
