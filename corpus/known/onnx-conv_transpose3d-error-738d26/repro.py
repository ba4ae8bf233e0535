# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ConvTranspose node. Name:'node_convolution' Status Message: Computed output shape is ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x, weight):
    return torch.conv_transpose3d(x, weight, None, [1, 1, 1], [0, 0, 0], [2, 2, 2], 1, [3, 3, 3])

def inputs():
    x = torch.tensor([[[[[1.0]]]]])
    weight = torch.tensor([[[[[1.0]]]]])
    return x, weight

class Model(torch.nn.Module):
    def forward(self, x, weight):
        return fn(x, weight)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
