# On onnx, output[1] is 0.99998000060049, expected 0.99998000059998 (2 of 2 elements are wrong); off by
# 5.1e-13 (5.1e-13 of it), rounding explains 1.1e-14
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.layer_norm(x, [2])

def inputs():
    x = torch.tensor([1.0, 2.0], dtype=torch.float64)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-14, equal_nan=True)
