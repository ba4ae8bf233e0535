# On onnx, all of 65 calls give the same random numbers
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x):
    return torch.dropout(x, 0.5, True)

def inputs():
    x = torch.tensor([[1.0]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
first = tested(*inputs())
assert any(not torch.equal(tested(*inputs()), first) for _ in range(100)), 'always the same'
