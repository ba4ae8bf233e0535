# On onnx, AssertionError: aot_autograd expected to have an entirely functional graph, but found %copy_to :
# [num_users=0] = call_function[target=torch.ops.prims.copy_to.default](args = (%diagonal, %arg1_1), ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, src):
    return torch.diagonal_scatter(x, src)

def inputs():
    x = torch.tensor([[1.0]])
    src = torch.tensor([1.0])
    return x, src

class Model(torch.nn.Module):
    def forward(self, x, src):
        return fn(x, src)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
