# On onnx, output is 1.11111116, expected 1.11111111; off by 5.3e-08 (4.8e-08 of it), rounding explains
# 6.3e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(grad_output, mask):
    return torch.ops.aten.native_dropout_backward.default(grad_output, mask, 1.1111111111111112)

def inputs():
    grad_output = torch.tensor(1.0, dtype=torch.float64)
    mask = torch.tensor(True, dtype=torch.bool)
    return grad_output, mask

class Model(torch.nn.Module):
    def forward(self, grad_output, mask):
        return fn(grad_output, mask)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6.4e-15, equal_nan=True)
