# On compiled, output shares memory with x0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.unbind(x0)
    t1 = torch.cat([t0[0], t0[1], t0[2], t0[3]])
    return t1

def inputs():
    x0 = torch.tensor([[1.0], [2.0], [3.0], [4.0]])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'unbind_cat_to_view_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
