# On onnx, output[0] is 0.268941432, expected 0.268941421 (2 of 2 elements are wrong); off by 1.1e-08 (4.0e-08
# of it), rounding explains 1.9e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x1):
    return torch.softmax(x1, 0, torch.float64)

def inputs():
    x1 = torch.tensor([1.0, 2.0])
    return (x1,)

class Model(torch.nn.Module):
    def forward(self, x1):
        return fn(x1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.6e-15, equal_nan=True)
