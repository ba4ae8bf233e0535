# On onnx, output[1] is -0.000453869, expected -0.000453958 (2 of 2 elements are wrong); off by 8.9e-08
# (2.0e-04 of it), rounding explains 2.2e-09
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, grad_output):
    return torch.ops.aten.glu_backward.default(grad_output, x, 0)

def inputs():
    x = torch.tensor([-10.0, -10.0])
    grad_output = torch.tensor([1.0])
    return x, grad_output

class Model(torch.nn.Module):
    def forward(self, x, grad_output):
        return fn(x, grad_output)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.2e-09, equal_nan=True)
