# On onnx, output 0 is float32, expected float16
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, target):
    return torch.ops.aten.nll_loss2d_forward.default(x, target, None, 2, -100)

def inputs():
    x = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    target = torch.tensor([[[0]]], dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*inputs())[0]
actual = tested(*inputs())[0]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
