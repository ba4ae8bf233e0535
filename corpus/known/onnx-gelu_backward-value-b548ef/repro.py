# On onnx, output is 1.082964091, expected 1.082964084; off by 6.9e-09 (6.3e-09 of it), rounding explains
# 8.1e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.gelu_backward.default(grad_output, x, approximate='tanh')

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
torch.testing.assert_close(actual, expected, rtol=0, atol=8.1e-15, equal_nan=True)
