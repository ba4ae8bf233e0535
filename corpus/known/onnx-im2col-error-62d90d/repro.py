# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_im2col) Op (Reshape) [ShapeInferenceError] Invalid
# Target shape product of 0. Product cannot be 0 in combination with -1
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.unfold(x, [1, 1], dilation=[1, 1], padding=[0, 0], stride=[1, 1])

def inputs():
    x = torch.zeros([0, 1, 1, 1])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
