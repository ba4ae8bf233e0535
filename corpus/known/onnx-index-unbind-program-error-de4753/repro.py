# On onnx, IndexError: Dimension specified as 0 but tensor has no dimensions
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0, indices0_0, indices1_0):
    t0 = torch.ops.aten.index.Tensor(x0, [indices0_0, indices1_0])
    t1 = torch.ops.aten.unbind.int(t0)
    return t1[0]

def inputs():
    x0 = torch.tensor([[1.0]])
    indices0_0 = torch.tensor([[0]], dtype=torch.int64)
    indices1_0 = torch.tensor(0, dtype=torch.int64)
    return x0, indices0_0, indices1_0

class Model(torch.nn.Module):
    def forward(self, x0, indices0_0, indices1_0):
        return fn(x0, indices0_0, indices1_0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
