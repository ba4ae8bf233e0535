# On onnx, output is 1, expected 0.5; off by 0.5 (100%), rounding explains 8.9e-07
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.avg_pool3d(x, [1, 1, 1], [1, 1, 1], [0, 0, 0], False, True, 2)

def inputs():
    x = torch.tensor([[[[[1.0]]]]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=9e-07, equal_nan=True)
