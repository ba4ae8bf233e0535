# On onnx, output 1 is 1, expected 0; off by 1, rounding explains 1.2e-38
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, target):
    return torch.ops.aten.nll_loss_forward.default(x, target, None, 1, -100)

def inputs():
    x = torch.tensor([1.0])
    target = torch.tensor(-100, dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])[1].to(torch.float32)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
