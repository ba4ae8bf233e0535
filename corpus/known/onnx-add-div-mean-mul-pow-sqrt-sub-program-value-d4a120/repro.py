# On onnx, output[0, 1] is 3.99996, expected -0.683271 (4 of 4 elements are wrong); off by 4.68 (685%), eager
# by 9.1e-08, rounding explains 1e-05
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0, other7, other8):
    t0 = torch.mean(x0, [-1])
    t1 = torch.sub(x0, t0)
    t2 = torch.pow(t1, 2)
    t3 = torch.mean(t2, [-1], True)
    t4 = torch.add(t3, 1e-05)
    t5 = torch.sqrt(t4)
    t6 = torch.div(t1, t5)
    t7 = torch.mul(t6, other7)
    return torch.add(t7, other8)

def inputs():
    x0 = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    other7 = torch.tensor([1.0, 2.0])
    other8 = torch.tensor([1.0, 2.0])
    return x0, other7, other8

class Model(torch.nn.Module):
    def forward(self, x0, other7, other8):
        return fn(x0, other7, other8)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
