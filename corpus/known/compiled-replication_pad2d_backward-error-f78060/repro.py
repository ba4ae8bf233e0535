# On compiled, AssertionError: expected size 2==2, stride 1==4 at dim=1; expected size 2==2, stride 4==2 at
# dim=2; expected size 2==2, stride 2==1 at dim=3
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grad_output):
    return torch.ops.aten.replication_pad2d_backward.default(grad_output, x, [0, 0, 0, 0])

def inputs():
    x = torch.tensor([1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0])
    x = x.as_strided([1, 2, 2, 2], [8, 1, 4, 2])
    grad_output = torch.arange(1, 9).to(torch.float32).reshape([1, 2, 2, 2])
    return x, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
