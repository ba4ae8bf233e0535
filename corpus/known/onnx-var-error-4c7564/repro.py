# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_broadcast_in_dim) Op (Expand)
# [ShapeInferenceError] Incompatible dimensions
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0):
    return torch.var(x0, [0], True, True)

def inputs():
    x0 = torch.zeros([1, 0, 2])
    return (x0,)

class Model(torch.nn.Module):
    def forward(self, x0):
        return fn(x0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
