# On onnx, output 0[0, 0, 1, 0, 0] is -7.29999e-08, expected 2.84e-16 (3 of 3 elements are wrong); off by
# 7.3e-08, rounding explains 1.5e-14
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, grad_out, mean, rstd):
    return torch.ops.aten.native_group_norm_backward.default(grad_out, x, mean, rstd, None, 1, 1, 3, 1, [True, False, False])

def inputs():
    x = torch.tensor([[[[[1.0]], [[2.0]], [[3.0]]]]], dtype=torch.float64)
    grad_out = torch.tensor([[[[[1.0]], [[2.0]], [[3.0]]]]], dtype=torch.float64)
    mean = torch.tensor([[2.0]], dtype=torch.float64)
    rstd = torch.tensor([[1.2247356859083902]], dtype=torch.float64)
    return x, grad_out, mean, rstd

class Model(torch.nn.Module):
    def forward(self, x, grad_out, mean, rstd):
        return fn(x, grad_out, mean, rstd)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[0]
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=4.6e-14, equal_nan=True)
