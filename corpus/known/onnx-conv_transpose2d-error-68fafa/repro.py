# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ConvTranspose node. Name:'node_convolution' Status Message: Computed output shape is ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1, weight1):
    return torch.conv_transpose2d(x1, weight1, None, [1, 1], [2, 2], [0, 1], 1, [1, 3])

def inputs():
    x1 = torch.arange(1, 6).to(torch.float32).reshape([1, 1, 5, 1])
    weight1 = torch.tensor([[[[1.0, 2.0]]]])
    return x1, weight1

class Model(torch.nn.Module):
    def forward(self, x1, weight1):
        return fn(x1, weight1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
