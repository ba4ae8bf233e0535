# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_ReduceMin_5) Op (ReduceMin) [ShapeInferenceError]
# axis must be in [-rank, rank-1]. Input rank was 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.all(x, 0)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
