# On onnx, output is 0, expected 0.136999; off by 0.137 (100%), eager by 4.5e-10, rounding explains 3.2e-07
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.special.erfcx(x)

def inputs():
    x = torch.tensor([[4.0]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
