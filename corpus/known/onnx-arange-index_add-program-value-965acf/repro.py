# On onnx, output is 1, expected 2
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x5, source5):
    t0 = torch.arange(1, device='cpu')
    return x5.index_add_(1, t0, source5)

def inputs():
    x5 = torch.tensor([[1.0]])
    source5 = torch.tensor([[1.0]])
    return x5, source5

class Model(torch.nn.Module):
    def forward(self, x5, source5):
        return fn(x5, source5)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
