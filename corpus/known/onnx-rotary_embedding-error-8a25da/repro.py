# On onnx, RuntimeException: [ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : Non-zero status code returned while
# running RotaryEmbedding node. Name:'node_rotary_embedding' Status Message: Updating cos_cache and ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def rotary_embedding(x, cos, sin, position_ids=None, interleaved=False, num_heads=0, scale=None):
    heads = x.unflatten(-1, (num_heads, x.shape[-1] // num_heads)) if x.dim() == 3 else x.transpose(1, 2)
    rows = slice(heads.shape[1]) if position_ids is None else position_ids
    exact = torch.promote_types(x.dtype, torch.float32)
    c, s, pairs = (cos[rows].unsqueeze(-2).to(exact), sin[rows].unsqueeze(-2).to(exact), cos.shape[-1])
    front = heads[..., :2 * pairs].to(exact)
    a, b = (front[..., 0::2], front[..., 1::2]) if interleaved else (front[..., :pairs], front[..., pairs:])
    turned = torch.stack([a * c - b * s, a * s + b * c], -1 if interleaved else -2).flatten(-2)
    turned = turned if scale is None else turned * scale
    out = torch.cat([turned.to(x.dtype), heads[..., 2 * pairs:]], -1)
    return out.flatten(2) if x.dim() == 3 else out.transpose(1, 2).contiguous()

def fn(x, cos, sin, position_ids):
    return rotary_embedding(x, cos, sin, position_ids, False, 1)

def inputs():
    x = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
    cos = torch.tensor([[1.0]])
    sin = torch.tensor([[1.0]])
    position_ids = torch.tensor([[0, 0]], dtype=torch.int64)
    return x, cos, sin, position_ids

def rotary_embedding_node(x, cos, sin, position_ids=None, interleaved=False, num_heads=0, scale=None):
    batch, length, size, pairs = (x.shape[0], x.shape[-2], int(x.shape[-1]) // max(num_heads, 1), int(cos.shape[-1]))
    if scale is not None or size % 2 or x.dtype is torch.float64:
        return rotary_embedding(x, cos, sin, position_ids, interleaved, num_heads, scale)
    if position_ids is None:
        cos, sin = (cos[:length].expand(batch, length, pairs), sin[:length].expand(batch, length, pairs))
    else:
        position_ids = position_ids.long().expand(batch, length)
    rotated = 0 if size == 2 * pairs else 2 * pairs
    return torch.onnx.ops.rotary_embedding(x.to(cos.dtype), cos, sin, position_ids, interleaved=interleaved, num_heads=num_heads, rotary_embedding_dim=rotated).to(x.dtype)

def as_nodes(x, cos, sin, position_ids):
    return rotary_embedding_node(x, cos, sin, position_ids, False, 1)

class Model(torch.nn.Module):
    def forward(self, x, cos, sin, position_ids):
        return as_nodes(x, cos, sin, position_ids)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False, opset_version=23)
tested = lambda *args: program(*args)[0]
tested(*inputs())
