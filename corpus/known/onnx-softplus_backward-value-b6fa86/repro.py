# On onnx, output is 0.500249999991, expected 0.500249999979; off by 1.2e-11 (2.4e-11 of it), rounding
# explains 3.1e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.softplus_backward.default(grad_output, x, 0.001, 20)

def inputs():
    grad_output = torch.tensor(1.0, dtype=torch.float64)
    x = torch.tensor(1.0, dtype=torch.float64)
    return grad_output, x

class Model(torch.nn.Module):
    def forward(self, grad_output, x):
        return fn(grad_output, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.2e-15, equal_nan=True)
