# On compiled, RuntimeError: permute(sparse_coo): number of dimensions in the tensor input does not match the
# length of the desired ordering of dimensions i.e. input.dim() = 1 is not equal to len(dims) = 2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0):
    t0 = view0.neg_()
    return torch.permute(x0, [0, 1])

def inputs():
    x0_memory = torch.tensor([1.0, 1.0])
    x0 = x0_memory.as_strided([1, 2], [2, 1])
    view0 = x0_memory.as_strided([1, 1], [2, 1], 1)
    return x0, view0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
