# On compiled, ValueError: Split sizes add up to 6 but got the tensor's size of 4
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x5):
    return torch.split(x5, 3)

def inputs():
    x5 = torch.tensor([1.0, 2.0, 3.0, 4.0])
    return (x5,)

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'normalization_aten_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
