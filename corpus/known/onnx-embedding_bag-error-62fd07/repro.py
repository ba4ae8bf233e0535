# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Concat) bound to
# different types (tensor(int32) and tensor(int64) in node (n14_n0_3).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(weight, indices, offsets):
    return torch.embedding_bag(weight, indices, offsets)

def inputs():
    weight = torch.tensor([[1.0]])
    indices = torch.tensor([0], dtype=torch.int32)
    offsets = torch.tensor([0], dtype=torch.int32)
    return weight, indices, offsets

class Model(torch.nn.Module):
    def forward(self, weight, indices, offsets):
        return fn(weight, indices, offsets)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
