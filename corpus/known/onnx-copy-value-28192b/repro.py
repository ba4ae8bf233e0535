# On onnx, output is 1, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, src):
    return x.copy_(src)

def inputs():
    x = torch.tensor(True, dtype=torch.bool)
    src = torch.tensor(-0.0, dtype=torch.float8_e4m3fn)
    return x, src

class Model(torch.nn.Module):
    def forward(self, x, src):
        return fn(x, src)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
