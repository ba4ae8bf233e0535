# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Resize node.
# Name:'node_upsample_bicubic2d' Status Message: ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.0], align_corners=False, mode='bicubic')

def inputs():
    x = torch.tensor([[[[1]]]], dtype=torch.uint8)
    return (x,)

class Model(torch.nn.Module):
    def forward(self, x):
        return fn(x)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
