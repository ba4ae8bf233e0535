# On onnx, output 0 is 0.99999500003763, expected 0.99999500003750; off by 1.3e-13 (1.3e-13 of it), rounding
# explains 7.5e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var, grad_out):
    return torch.ops.aten.native_batch_norm_backward.default(grad_out, x, None, running_mean, running_var, None, None, False, 1e-05, [True, False, False])

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float64)
    running_mean = torch.tensor([1.0], dtype=torch.float64)
    running_var = torch.tensor([1.0], dtype=torch.float64)
    grad_out = torch.tensor([[1.0]], dtype=torch.float64)
    return x, running_mean, running_var, grad_out

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var, grad_out):
        return fn(x, running_mean, running_var, grad_out)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[0]
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=7.6e-15, equal_nan=True)
