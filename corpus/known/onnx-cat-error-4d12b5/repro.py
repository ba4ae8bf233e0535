# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_cat) Op (Concat) [ShapeInferenceError] All inputs
# to Concat must have same rank. Input 1 has rank 1 != 2
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(tensors0_1, tensors1_1, tensors2_1):
    return torch.cat([tensors0_1, tensors1_1, tensors2_1], -2)

def inputs():
    tensors0_1 = torch.tensor([[1.0]])
    tensors1_1 = torch.zeros([0])
    tensors2_1 = torch.tensor([[1.0]])
    return tensors0_1, tensors1_1, tensors2_1

class Model(torch.nn.Module):
    def forward(self, tensors0_1, tensors1_1, tensors2_1):
        return fn(tensors0_1, tensors1_1, tensors2_1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
