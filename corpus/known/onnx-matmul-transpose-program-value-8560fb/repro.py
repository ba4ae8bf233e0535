# On onnx, output[0] is 5, expected 7 (2 of 2 elements are wrong); off by 2 (29%), rounding explains 1.7e-05
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0, other1):
    t0 = torch.transpose(x0, 1, 0)
    return torch.matmul(t0, other1)

def inputs():
    x0 = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    other1 = torch.tensor([1.0, 2.0])
    return x0, other1

class Model(torch.nn.Module):
    def forward(self, x0, other1):
        return fn(x0, other1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.5e-05, equal_nan=True)
