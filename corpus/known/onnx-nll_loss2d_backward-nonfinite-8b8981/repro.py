# On onnx, output[0, 0, 0, 0] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, target, weight, total_weight, grad_output):
    return torch.ops.aten.nll_loss2d_backward.default(grad_output, x, target, weight, 1, -100, total_weight)

def inputs():
    x = torch.tensor([[[[1.0]], [[2.0]]]])
    target = torch.tensor([[[1]]], dtype=torch.int64)
    weight = torch.tensor([0.0, 0.0])
    total_weight = torch.tensor(0.0)
    grad_output = torch.tensor(1.0)
    return x, target, weight, total_weight, grad_output

class Model(torch.nn.Module):
    def forward(self, x, target, weight, total_weight, grad_output):
        return fn(x, target, weight, total_weight, grad_output)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=1.2e-38, equal_nan=True)
