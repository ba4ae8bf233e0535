# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (LayerNormalization)
# bound to different types (tensor(float16) and tensor(float) in node (node_layer_norm).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, weight):
    return torch.layer_norm(x, [1], weight)

def inputs():
    x = torch.tensor([1.0], dtype=torch.float16)
    weight = torch.tensor([1.0])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
