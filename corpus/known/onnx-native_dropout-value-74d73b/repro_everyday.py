# On onnx, all of 65 calls give the same random numbers
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, True)

def inputs():
    x = torch.tensor([[1.0]])
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
first = tested(*inputs())[0]
assert any(not torch.equal(tested(*inputs())[0], first) for _ in range(100)), 'always the same'
