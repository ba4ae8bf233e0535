# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (n0) Op (ReduceMax) [ShapeInferenceError] axis must be
# in [-rank, rank-1]. Input rank was 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1):
    return torch.amax(x1, [0])

def inputs():
    x1 = torch.tensor(1.0)
    return (x1,)

class Model(torch.nn.Module):
    def forward(self, x1):
        return fn(x1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
