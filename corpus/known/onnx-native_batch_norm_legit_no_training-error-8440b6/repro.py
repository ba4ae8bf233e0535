# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Div) bound to
# different types (tensor(float) and tensor(double) in node (node_Div_13).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_no_training.default(x, None, None, running_mean, running_var, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float64)
    running_mean = torch.tensor([1.0], dtype=torch.float64)
    running_var = torch.tensor([1.0], dtype=torch.float64)
    return x, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, running_mean, running_var):
        return fn(x, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
