# On onnx, output is 1, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.hardtanh_backward.default(grad_output, x, 1, 2.0)

def inputs():
    grad_output = torch.tensor(1.0)
    x = torch.tensor(1.0)
    return grad_output, x

class Model(torch.nn.Module):
    def forward(self, grad_output, x):
        return fn(grad_output, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
