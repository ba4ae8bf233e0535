# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_avg_pool3d) Op (AveragePool) [ShapeInferenceError]
# Attribute strides has incorrect size
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.avg_pool3d(x, [2, 2, 2], [1])

def inputs():
    x = torch.arange(1, 9).to(torch.float32).reshape([1, 1, 2, 2, 2])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
