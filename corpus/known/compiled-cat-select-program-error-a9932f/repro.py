# On compiled, ValueError: Cannot view a tensor with shape torch.Size([1, 4, 2]) and strides (1, 1, 4) as a
# tensor with shape (1, 8)!
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.select(x0, 1, 0)
    t1 = torch.select(x0, 1, 1)
    t2 = torch.select(x0, 1, 2)
    t3 = torch.select(x0, 1, 3)
    return torch.cat([t0, t1, t2, t3], 1)

def inputs():
    x0 = torch.tensor([1.0, 3.0, 5.0, 7.0, 2.0, 4.0, 6.0, 8.0])
    x0 = x0.as_strided([1, 4, 2], [1, 1, 4])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'normalization_aten_pass': {}, 'select_cat_aten_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
