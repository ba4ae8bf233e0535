# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Div) bound to
# different types (tensor(float) and tensor(bfloat16) in node (node_Div_11).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_functional.default(x, None, None, running_mean, running_var, False, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    running_mean = torch.tensor([1.0], dtype=torch.bfloat16)
    running_var = torch.tensor([1.0], dtype=torch.bfloat16)
    return x, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var):
        return fn(x, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
