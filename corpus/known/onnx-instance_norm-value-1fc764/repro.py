# On onnx, output 1 is 1, expected 1.05; off by 0.05 (5%), rounding explains 3.4e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var):
    t0 = torch.instance_norm(x, None, None, running_mean, running_var, True, 0.1, 1e-05, False)
    return (t0, running_mean, running_var)

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    running_mean = torch.tensor([1.0])
    running_var = torch.tensor([1.0])
    return x, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var):
        return fn(x, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[1].to(torch.float32)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual, expected, rtol=0, atol=3.4e-06, equal_nan=True)
