# On compiled, IndexError: tuple index out of range
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, tensors0_5, tensors1_5):
    t0 = torch.split(x0, 16, 1)
    t1 = torch.reshape(t0[2], [1, 1, -1])
    t2 = torch.reshape(input=t0[3], shape=[1, 1, -1])
    t3 = torch.stack([tensors0_5, tensors1_5, t1, t2], -1)
    return (t0[0], t0[1], t3)

def inputs():
    x0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0]])
    tensors0_5 = torch.tensor([[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0]]])
    tensors1_5 = torch.tensor([[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0]]])
    return x0, tensors0_5, tensors1_5

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'move_reshape_out_of_split_stack_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
