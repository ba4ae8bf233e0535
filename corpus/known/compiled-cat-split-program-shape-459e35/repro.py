# On compiled, output has shape [1, 1, 8], expected [1, 1, 16]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 8, 2)
    t1 = torch.ops.aten.split.Tensor(t0[1], 4, 2)
    t2 = torch.cat([t0[0], t1[0], t1[1]], 2)
    return t2

def inputs():
    x0 = torch.tensor([[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0]]])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'split_cat_to_slices_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
