# On onnx, output[0] is 15.0000004, expected 15.0000000 (4 of 6 elements are wrong); off by 4.5e-07 (3.0e-08
# of it), rounding explains 8.8e-14
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.fft.hfftn(x)

def inputs():
    x = torch.tensor([1.0, 2.0, 3.0, 4.0], dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=8.8e-14, equal_nan=True)
