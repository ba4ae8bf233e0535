# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ConvTranspose node. Name:'node_convolution' Status Message: Computed output shape is ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x0, weight0):
    return torch.convolution(x0, weight0, None, [1], [0], [2], True, [1], 1)

def inputs():
    x0 = torch.tensor([[[1.0]]])
    weight0 = torch.tensor([[[1.0]]])
    return x0, weight0

class Model(torch.nn.Module):
    def forward(self, x0, weight0):
        return fn(x0, weight0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
