# On compiled, output 1 is float32, expected bfloat16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x1, x2, other3, x4, other6, x7, other9):
    t0 = x1.to(torch.bfloat16)
    t1 = torch.matmul(x2, t0)
    t2 = torch.mul(t1, other3)
    t3 = x4.to(torch.bfloat16)
    t4 = torch.matmul(x2, t3)
    t5 = torch.mul(t4, other6)
    t6 = x7.to(torch.bfloat16)
    t7 = torch.matmul(x2, t6)
    t8 = torch.mul(t7, other9)
    return (t2, t5, t8)

def inputs():
    x1 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    x2 = torch.tensor([[1.0, 2.0]], dtype=torch.bfloat16)
    other3 = torch.tensor([1.0, 2.0], dtype=torch.float16)
    x4 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    other6 = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    x7 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    other9 = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    return x1, x2, other3, x4, other6, x7, other9

torch.set_num_threads(1)
torch._inductor.config.freezing = True
torch._inductor.config.cpp.enable_concat_linear = True
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x1, x2, other3, x4, other6, x7, other9):
    with torch.no_grad():
        return compiled(x1, x2, other3, x4, other6, x7, other9)

expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
