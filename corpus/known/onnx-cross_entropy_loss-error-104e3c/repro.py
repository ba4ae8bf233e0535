# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node () Op (Reshape) [ShapeInferenceError] Invalid position
# of 0.
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, target):
    return torch.nn.functional.cross_entropy(x, target)

def inputs():
    x = torch.tensor([1.0])
    target = torch.tensor(0, dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
