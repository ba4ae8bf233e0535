# On onnx, output[0, 0, 1] is 3, expected 1.5 (2 of 2 elements are wrong); off by 1.5 (100%), rounding
# explains 3.6e-06
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def contrib_rotary_embedding(x, position_ids, cos, sin, interleaved=False, num_heads=0, scale=1.0):
    pairs, exact = (cos.shape[-1], torch.promote_types(x.dtype, torch.float32))
    count = num_heads or x.shape[-1] // (2 * pairs)
    heads = x.unflatten(-1, (count, x.shape[-1] // count)) if x.dim() == 3 else x.transpose(1, 2)
    c, s = (cos[position_ids].unsqueeze(-2).to(exact), sin[position_ids].unsqueeze(-2).to(exact))
    front = heads[..., :2 * pairs].to(exact)
    a, b = (front[..., 0::2], front[..., 1::2]) if interleaved else (front[..., :pairs], front[..., pairs:])
    turned = torch.stack([a * c - b * s, a * s + b * c], -1 if interleaved else -2).flatten(-2)
    out = (torch.cat([turned, heads[..., 2 * pairs:].to(exact)], -1) * scale).to(x.dtype)
    return out.flatten(2) if x.dim() == 3 else out.transpose(1, 2).contiguous()

def fn(x, position_ids, cos, sin):
    return contrib_rotary_embedding(x, position_ids, cos, sin, False, 0, 0.5)

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    position_ids = torch.tensor([[0]], dtype=torch.int64)
    cos = torch.tensor([[1.0]])
    sin = torch.tensor([[1.0]])
    return x, position_ids, cos, sin

# The specification of com.microsoft.RotaryEmbedding says that `scale` "will be used", but not how.
# The reference multiplies the output by it, as IREE does. Only to ignore it is surely wrong.
def contrib_rotary_embedding_node(x, position_ids, cos, sin, interleaved=False, num_heads=0, scale=1.0):
    attributes: dict[str, int | float] = {'interleaved': int(interleaved), 'num_heads': num_heads, 'scale': float(scale)}
    width, rotated = (int(x.shape[-1]), 2 * int(cos.shape[-1]))
    heads = int(x.shape[1]) if x.dim() == 4 else num_heads or width // rotated
    if width != rotated * (1 if x.dim() == 4 else heads):
        attributes |= {'rotary_embedding_dim': rotated, 'num_heads': heads}
    inputs = (x, position_ids, cos, sin)
    return torch.onnx.ops.symbolic('com.microsoft::RotaryEmbedding', inputs, {**attributes}, dtype=x.dtype, shape=x.shape, version=1)

def as_nodes(x, position_ids, cos, sin):
    return contrib_rotary_embedding_node(x, position_ids, cos, sin, False, 0, 0.5)

class Model(torch.nn.Module):
    def forward(self, x, position_ids, cos, sin):
        return as_nodes(x, position_ids, cos, sin)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.6e-06, equal_nan=True)
