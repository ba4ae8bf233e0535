# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Pad node.
# Name:'node_constant_pad_nd' Status Message: ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x1):
    return torch.constant_pad_nd(x1, [], 1)

def inputs():
    x1 = torch.tensor(1, dtype=torch.int64)
    return (x1,)

class Model(torch.nn.Module):
    def forward(self, x1):
        return fn(x1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
