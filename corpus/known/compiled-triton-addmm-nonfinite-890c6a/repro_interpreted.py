# On compiled-triton, output[0, 0] is inf, expected 0.0024 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(mat1, mat2, x):
    return x.addmm_(mat1, mat2, beta=0, alpha=1e-08)

def inputs():
    mat1 = torch.tensor([[-60.0]], dtype=torch.float16)
    mat2 = torch.tensor([[-4000.0, -4000.0]], dtype=torch.float16)
    x = torch.tensor([[1.0, 2.0]], dtype=torch.float16)
    return mat1, mat2, x

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.0049, equal_nan=True)
