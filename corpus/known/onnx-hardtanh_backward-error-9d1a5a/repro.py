# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Mul) bound to
# different types (tensor(bfloat16) and tensor(float) in node (node_Mul_7).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.hardtanh_backward.default(grad_output, x, 1, 1)

def inputs():
    grad_output = torch.tensor(1.0, dtype=torch.bfloat16)
    x = torch.tensor(1.0, dtype=torch.bfloat16)
    return grad_output, x

class Model(torch.nn.Module):
    def forward(self, grad_output, x):
        return fn(grad_output, x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
