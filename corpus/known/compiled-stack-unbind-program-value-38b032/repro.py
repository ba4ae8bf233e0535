# On compiled, output[0, 1, 0] is 5, expected 3 (4 of 6 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.unbind(x0)
    t1 = torch.stack([t0[0], t0[1], t0[2]], -2)
    return t1

def inputs():
    x0 = torch.arange(1, 7).to(torch.float32).reshape([3, 2, 1])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'unbind_stack_to_slices_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
