# On eager, output 0 is inf, expected 30
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.ops.aten.nll_loss2d_forward.default(x, target, None, 1, -100)

def inputs():
    x = torch.full([1, 1, 1, 4096], -30.0, dtype=torch.float16)
    target = torch.load(__file__.removesuffix('repro.py') + 'target-0.pt', 'cpu')
    return x, target

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0.17, equal_nan=True)
