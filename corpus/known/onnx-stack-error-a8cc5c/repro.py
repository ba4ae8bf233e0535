# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Concat) bound to
# different types (tensor(float) and tensor(float16) in node (node_stack).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(tensors0, tensors1):
    return torch.stack([tensors0, tensors1])

def inputs():
    tensors0 = torch.tensor(1.0)
    tensors1 = torch.tensor(1.0, dtype=torch.float16)
    return tensors0, tensors1

class Model(torch.nn.Module):
    def forward(self, tensors0, tensors1):
        return fn(tensors0, tensors1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
