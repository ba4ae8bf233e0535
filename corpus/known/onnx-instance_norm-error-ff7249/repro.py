# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype
# (InstanceNormalization) bound to different types (tensor(float16) and tensor(float) in node ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, weight):
    return torch.instance_norm(x, weight, None, None, None, True, 0.1, 1e-05, False)

def inputs():
    x = torch.tensor([[[1.0, 2.0]]], dtype=torch.float16)
    weight = torch.tensor([1.0])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
