# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_Conv_9) Op (Conv) [ShapeInferenceError] Attribute
# pads has incorrect size
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, weight):
    return torch.conv2d(x, weight, None, [1, 1], [0])

def inputs():
    x = torch.tensor([[[[1.0]]]])
    weight = torch.tensor([[[[1.0]]]])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
