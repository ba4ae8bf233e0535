# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_Pad_36) Op (Pad) [ShapeInferenceError] Pads has
# incorrect number of values. Expected 2 * 3 values. Got 8 values.
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.unfold(x, [1, 1], dilation=[1, 1], padding=[0, 0], stride=[1, 1])

def inputs():
    x = torch.tensor([[[1.0]]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
