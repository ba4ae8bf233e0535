# On compiled, output[0, 1, 0] is -4, expected 4 (3 of 12 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 3, 1)
    t1 = torch.stack([t0[0], t0[1], t0[2], t0[3]], 1)
    t2 = torch.ops.aten.neg_.default(t0[1])
    return t1

def inputs():
    x0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0]])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'split_stack_to_cats_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
