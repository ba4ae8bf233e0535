# On onnx, Fail: [ONNXRuntimeError] : 1 : FAIL : Type Error: Type parameter (T) of Optype (Add) bound to
# different types (tensor(float16) and tensor(float) in node (node_Add_28).
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(query, key, value, attn_mask):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask)

def inputs():
    query = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    key = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    value = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    attn_mask = torch.tensor([[[[1.0]]]])
    return query, key, value, attn_mask

class Model(torch.nn.Module):
    def forward(self, query, key, value, attn_mask):
        return fn(query, key, value, attn_mask)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
