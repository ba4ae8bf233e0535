# On onnx, ValueError: Required parameter 'indices' is not provided. Signature: ''::Gather(data: T, indices:
# Tind, axis: INT = 0) -> (T) where T=UINT16 | FLOAT16 | INT64 | BOOL | UINT32 | INT16 | COMPLEX128 | ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.var(x)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
