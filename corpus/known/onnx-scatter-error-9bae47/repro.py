# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running ScatterElements
# node. Name:'node_scatter' Status Message: /onnxruntime_src/onnxruntime/core/providers/common.h:31 ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, index):
    return torch.scatter(x, 0, index, 1)

def inputs():
    x = torch.tensor(1.0)
    index = torch.tensor(0, dtype=torch.int64)
    return x, index

class Model(torch.nn.Module):
    def forward(self, x, index):
        return fn(x, index)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
