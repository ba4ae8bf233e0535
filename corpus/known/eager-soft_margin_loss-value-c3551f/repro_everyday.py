# On eager, output[1] is -2.35619, expected -1.99718 (1 of 2 elements are wrong); off by 0.359 (18%), rounding
# explains 0.00022
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.nn.functional.soft_margin_loss(x, target, reduction='sum')

def inputs():
    x = torch.tensor([complex(114.44513, -111.517136)], dtype=torch.complex64)
    target = torch.tensor([complex(-0.08601545, -1.8232051)], dtype=torch.complex64)
    return x, target

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.to(torch.complex128) for x in inputs()]).to(torch.complex64)
actual = tested(*inputs())
torch.testing.assert_close(torch.view_as_real(actual)[1], torch.view_as_real(expected)[1], rtol=0, atol=0.00023, equal_nan=True)
