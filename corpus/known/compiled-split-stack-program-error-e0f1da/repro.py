# On compiled, IndexError: tuple index out of range
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0):
    t0 = torch.split(x0, 3, 1)
    t1 = torch.stack([t0[1], t0[2], t0[3]], 1)
    return (t0[0], t1)

def inputs():
    x0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0]])
    x0.requires_grad_()
    return (x0,)

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'normalization_aten_pass': {}, 'select_cat_aten_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream0 = torch.tensor([[-0.17545012]])
    upstream1 = torch.tensor([[[-0.16058172], [-0.21173061], [-0.016307706]]])
    return torch.autograd.grad([out[0], out[1]], [a for a in args if getattr(a, 'requires_grad', False)], [upstream0.to(out[0]).expand_as(out[0]), upstream1.to(out[1]).expand_as(out[1])], materialize_grads=True)[0]

gradient(tested, inputs())
