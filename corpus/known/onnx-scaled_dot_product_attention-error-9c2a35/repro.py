# aten.scaled_dot_product_attention.default on onnx: AssertionError: only 4D query, key, and value are
# supported
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(query, key, value):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value)

def inputs():
    query = torch.tensor([[1.0]])
    key = torch.tensor([[1.0]])
    value = torch.tensor([[1.0]])
    return query, key, value

class Model(torch.nn.Module):
    def forward(self, query, key, value):
        return fn(query, key, value)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
