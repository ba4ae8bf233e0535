# On onnx, output[1] is -0.313261658, expected -0.313261688 (2 of 2 elements are wrong); off by 3e-08 (9.4e-08
# of it), rounding explains 2.5e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1):
    return torch.log_softmax(x1, 0, torch.float64)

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
torch.testing.assert_close(actual, expected, rtol=0, atol=7e-15, equal_nan=True)
