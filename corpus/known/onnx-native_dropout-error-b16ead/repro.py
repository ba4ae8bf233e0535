# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Dropout node.
# Name:'node_native_dropout__1' Status Message: ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.native_dropout(x, 1.0, True)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
tested(*inputs())
