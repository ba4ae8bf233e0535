# On compiled, output[0, 0, 1] is 10, expected 2 (12 of 27 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 3, 1)
    t1 = torch.reshape(t0[0], [-1, 3])
    t2 = torch.reshape(t0[1], [-1, 3])
    t3 = torch.reshape(t0[2], [-1, 3])
    t4 = torch.stack([t1, t2, t3])
    return t4

def inputs():
    x0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], [10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0]])
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'move_reshape_out_of_split_stack_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 1], expected[0, 0, 1], equal_nan=True)
