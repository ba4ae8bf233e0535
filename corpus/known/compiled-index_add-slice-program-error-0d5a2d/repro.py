# On compiled, IndexError: Dimension out of range (expected to be in range of [-1, 0], but got 1)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, view1, index6, source6):
    t0 = torch.ops.aten.slice.Tensor(x1, 1, 0, 1)
    t1 = torch.ops.aten.index_add_.default(view1, 0, index6, source6)
    return t0

def inputs():
    x1_memory = torch.tensor([1.0])
    x1 = x1_memory.as_strided([1, 1], [1, 1])
    view1 = x1_memory.as_strided([1, 1], [1, 1])
    index6 = torch.tensor([0], dtype=torch.int64)
    source6 = torch.tensor([[1.0]])
    return x1, view1, index6, source6

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
