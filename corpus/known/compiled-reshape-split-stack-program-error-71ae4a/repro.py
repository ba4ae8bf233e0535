# On compiled, IndexError: list index out of range
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 3, 1)
    t1 = torch.reshape(t0[0], [1, 1, -1])
    t2 = torch.reshape(t0[1], [1, 1, -1])
    t3 = torch.reshape(t0[2], [1, 1, -1])
    t4 = torch.stack([t1, t2, t3], -2)
    return t4

def inputs():
    x0 = torch.arange(1, 10).to(torch.float32).reshape([1, 9])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'move_reshape_out_of_split_stack_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
