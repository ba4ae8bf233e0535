# On onnx, output[0] is -2147483648, expected 2147483647 (1 of 17 elements are wrong)
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, tensor1, tensor2):
    return torch.addcmul(x, tensor1, tensor2, value=2147483647)

def inputs():
    x = torch.full([17], 0, dtype=torch.int32)
    tensor1 = torch.ones([17], dtype=torch.int32)
    tensor2 = torch.arange(1, 18).to(torch.int32)
    return x, tensor1, tensor2

class Model(torch.nn.Module):
    def forward(self, x, tensor1, tensor2):
        return fn(x, tensor1, tensor2)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual[0], expected[0])
