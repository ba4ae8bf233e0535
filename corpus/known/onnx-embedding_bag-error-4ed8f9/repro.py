# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (n19_2) Op (Loop) [TypeInferenceError] Graph attribute
# inferencing failed: Node (n13_2) Op (If) [TypeInferenceError] Graph attribute inferencing failed: Node ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(weight, indices, offsets):
    return torch.embedding_bag(weight, indices, offsets, False, 1, False, None, True)

def inputs():
    weight = torch.tensor([[1.0]])
    indices = torch.tensor([0], dtype=torch.int32)
    offsets = torch.tensor([0, 1], dtype=torch.int32)
    return weight, indices, offsets

class Model(torch.nn.Module):
    def forward(self, weight, indices, offsets):
        return fn(weight, indices, offsets)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
