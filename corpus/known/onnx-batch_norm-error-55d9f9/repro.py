# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T1) of Optype
# (BatchNormalization) bound to different types (tensor(bfloat16) and tensor(float) in node ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, bias, running_mean, running_var):
    return torch.batch_norm(x, None, bias, running_mean, running_var, False, 0.1, 1e-05, False)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    bias = torch.tensor([1.0])
    running_mean = torch.tensor([1.0])
    running_var = torch.tensor([1.0])
    return x, bias, running_mean, running_var

class Model(torch.nn.Module):
    def forward(self, x, bias, running_mean, running_var):
        return fn(x, bias, running_mean, running_var)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
