# On compiled, output 1 is bfloat16, expected float32
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, weight0, weight1):
    t0 = torch.conv2d(x0, weight0)
    t1 = torch.native_layer_norm(t0, [1], weight1, None, 1e-05)
    return (t1[0], t1[1], t1[2])

def inputs():
    x0 = torch.tensor([[[[1.0]]]])
    weight0 = torch.tensor([[[[1.0]]]])
    weight1 = torch.tensor([1.0])
    return x0, weight0, weight1

torch.set_num_threads(1)
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0, weight0, weight1):
    with torch.autocast('cpu', torch.bfloat16):
        return compiled(x0, weight0, weight1)

fn = torch.autocast('cpu', torch.bfloat16)(fn)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
