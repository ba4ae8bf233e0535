# On onnx, output is 0.00100000005, expected 0.00100000000
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn():
    return torch.scalar_tensor(0.001, dtype=torch.float64, device='cpu')

def inputs():
    return ()

class Model(torch.nn.Module):
    def forward(self):
        return fn()

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
