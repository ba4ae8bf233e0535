# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_Conv_9) Op (Conv) [ShapeInferenceError] Attribute
# strides has incorrect size
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x0, weight0):
    return torch.conv2d(x0, weight0, None, [1])

def inputs():
    x0 = torch.tensor([[[[1.0]]]])
    weight0 = torch.tensor([[[[1.0]]]])
    return x0, weight0

class Model(torch.nn.Module):
    def forward(self, x0, weight0):
        return fn(x0, weight0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
