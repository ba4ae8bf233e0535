# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (LayerNormalization)
# bound to different types (tensor(bfloat16) and tensor(float) in node (node_native_layer_norm__2).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, weight):
    return torch.native_layer_norm(x, [1], weight, None, 1e-05)

def inputs():
    x = torch.tensor([1.0], dtype=torch.bfloat16)
    weight = torch.tensor([1.0])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
