# On compiled, RuntimeError: aten::scaled_dot_product_attention() Expected a value of type 'Optional[float]'
# for argument 'scale' but instead found type 'FakeTensor'.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, other3):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.div(t0, other3)
    t4 = torch.transpose(t1, -2, -1)
    t5 = torch.matmul(t3, t4)
    t6 = torch.softmax(t5, -1)
    return torch.matmul(t6, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]], dtype=torch.float16)
    x1 = torch.arange(1, 9).to(torch.float16).reshape([1, 2, 2, 2])
    x2 = torch.arange(1, 9).to(torch.float16).reshape([1, 2, 2, 2])
    other3 = torch.tensor([[[[1.0]]], [[[2.0]]]], dtype=torch.float16)
    return x0, x1, x2, other3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
