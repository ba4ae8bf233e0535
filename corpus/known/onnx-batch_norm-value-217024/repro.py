# On onnx, output is -1.0099949500380, expected -1.0099949500379; off by 1.3e-13 (1.3e-13 of it), rounding
# explains 4.9e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var):
    return torch.batch_norm(x, None, None, running_mean, running_var, False, 0.1, 1e-05, False)

def inputs():
    x = torch.tensor([[-0.01]], dtype=torch.float64)
    running_mean = torch.tensor([1.0], dtype=torch.float64)
    running_var = torch.tensor([1.0], dtype=torch.float64)
    return x, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var):
        return fn(x, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.9e-15, equal_nan=True)
