# On onnx, output[1] is 0.999983311, expected 0.999983299 (1 of 2 elements are wrong); off by 1.2e-08 (1.2e-08
# of it), rounding explains 4.4e-11
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._safe_softmax.default(x, 0, torch.float64)

def inputs():
    x = torch.tensor([-10.0, 1.0])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.4e-11, equal_nan=True)
