# On onnx, output is 1, expected 2
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, mask, indices0):
    return torch.ops.aten._unsafe_masked_index.default(x, mask, [indices0], 1)

def inputs():
    x = torch.tensor([1.0, 2.0])
    mask = torch.tensor([True], dtype=torch.bool)
    indices0 = torch.tensor([-1], dtype=torch.int64)
    return x, mask, indices0

class Model(torch.nn.Module):
    def forward(self, x, mask, indices0):
        return fn(x, mask, indices0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
