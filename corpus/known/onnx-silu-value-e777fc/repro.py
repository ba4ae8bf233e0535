# On onnx, output is -0.0026834, expected -0.0026828; off by 6e-07 (2.2e-04 of it), rounding explains 7.6e-09
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.silu(x)

def inputs():
    x = torch.tensor(-8.0)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=7.7e-09, equal_nan=True)
