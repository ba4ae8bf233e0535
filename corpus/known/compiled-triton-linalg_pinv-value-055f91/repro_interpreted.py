# On compiled-triton, on its first call, output[1, 1, 1] is 0.130466, expected 0.00608722 (4 of 8 elements are
# wrong); off by 0.12, eager by 0, rounding explains 2.3e-14; the next call is right
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.linalg.pinv(x)

def inputs():
    x = torch.tensor([[complex(1.0, 0.0), complex(1.0, 0.0)], [complex(1.0, 0.0),
        complex(-0.8240214207530869, -0.020254992591767808)]], dtype=torch.complex128)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.to(torch.complex128) for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(torch.view_as_real(actual)[1, 1, 1], torch.view_as_real(expected)[1, 1, 1], equal_nan=True)
