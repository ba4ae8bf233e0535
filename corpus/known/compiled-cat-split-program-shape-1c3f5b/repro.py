# On compiled, output has shape [1, 6], expected [3, 2]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 2, 1)
    t1 = torch.cat([t0[0], t0[1], t0[2]])
    return t1

def inputs():
    x0 = torch.arange(1, 7).to(torch.float32).reshape([1, 6])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'split_cat_to_slices_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
