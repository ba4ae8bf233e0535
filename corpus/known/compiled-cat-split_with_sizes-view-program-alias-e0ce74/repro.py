# On compiled, output shares memory with x0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split_with_sizes(x0, [2, 2, 2, 2], 1)
    t1 = t0[0].view([1, 1, -1])
    t2 = t0[1].view([1, 1, -1])
    t3 = t0[2].view([1, 1, -1])
    t4 = t0[3].view([1, 1, -1])
    return torch.cat([t1, t2, t3, t4], 1)

def inputs():
    x0 = torch.arange(1, 9).to(torch.float32).reshape([1, 8])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'normalization_aten_pass': {}, 'move_view_after_cat_aten_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
