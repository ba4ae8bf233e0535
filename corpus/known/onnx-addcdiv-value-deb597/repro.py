# On onnx, output is 1.333333343, expected 1.333333333; off by 9.9e-09 (7.5e-09 of it), rounding explains
# 5.6e-15
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1, tensor1_1, tensor2_1):
    return torch.addcdiv(x1, tensor1_1, tensor2_1, value=0.3333333333333333)

def inputs():
    x1 = torch.tensor(1.0, dtype=torch.float64)
    tensor1_1 = torch.tensor(1.0, dtype=torch.float64)
    tensor2_1 = torch.tensor(1.0, dtype=torch.float64)
    return x1, tensor1_1, tensor2_1

class Model(torch.nn.Module):
    def forward(self, x1, tensor1_1, tensor2_1):
        return fn(x1, tensor1_1, tensor2_1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.7e-15, equal_nan=True)
