# On compiled, AssertionError: aot_autograd() does not yet handle input mutations on views with different
# dtypes.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, indices0_5):
    t0 = torch.ops.aten.slice.Tensor(x0, 0, 0, 1)
    t1 = torch.ops.aten.view.dtype(x0, torch.int32)
    t2 = torch.ops.aten.neg.default(t1)
    torch._dynamo.graph_break()
    t3 = torch.ops.aten.index_put_.default(t1, [indices0_5], t2)
    return t0

def inputs():
    x0 = torch.tensor([1.0])
    indices0_5 = torch.tensor([0], dtype=torch.int64)
    return x0, indices0_5

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False)
tested(*inputs())
