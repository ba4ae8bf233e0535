# On onnx, output is -0.5, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0):
    t0 = torch.clamp_max(x0, -0.5)
    return torch.relu(t0)

def inputs():
    x0 = torch.tensor(1.0)
    return (x0,)

class Model(torch.nn.Module):
    def forward(self, x0):
        return fn(x0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
