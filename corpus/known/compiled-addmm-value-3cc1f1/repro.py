# On compiled, output[0, 0] is 2.25, expected 3.25 (2 of 2 elements are wrong); off by 1 (31%), eager by
# 1.2e-06, rounding explains 1.4e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, mat1_0, mat2_0):
    return torch.addmm(x0, mat1_0, mat2_0, beta=2)

def inputs():
    x0 = torch.tensor(1.0)
    mat1_0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0]])
    mat2_0 = torch.full([17, 2], 0.01)
    return x0, mat1_0, mat2_0

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'decompose_mm_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
