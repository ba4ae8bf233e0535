# On compiled, IndexError: Dimension out of range (expected to be in range of [-2, 1], but got 2)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, tensors0_1):
    t0 = torch.unbind(x0, 1)
    t1 = torch.stack([tensors0_1, t0[0], t0[1], t0[2], t0[3]], -1)
    return t1

def inputs():
    x0 = torch.tensor([[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [9.0, 10.0, 10.0, 10.0], [10.0,
        10.0, 10.0, 10.0]], [[10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0,
        10.0], [10.0, 10.0, 10.0, 10.0]], [[10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0], [10.0,
        10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0]], [[10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0,
        10.0], [10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0]]])
    tensors0_1 = torch.tensor([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [9.0, 10.0, 10.0, 10.0],
        [10.0, 10.0, 10.0, 10.0]])
    return x0, tensors0_1

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'unbind_stack_to_slices_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
