# On compiled, output[0, 1] is 1211, expected 2421 (2 of 2 elements are wrong); off by 1.21e+03 (50%), eager
# by 0, rounding explains 0.012
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, mat1_0, mat2_0):
    return torch.addmm(x0, mat1_0, mat2_0, alpha=2)

def inputs():
    x0 = torch.tensor(1.0)
    mat1_0 = torch.tensor([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0]])
    mat2_0 = torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 10.0], [10.0, 10.0],
        [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0,
        10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0]])
    return x0, mat1_0, mat2_0

torch.set_num_threads(1)
torch._inductor.config.post_grad_fusion_options = {'decompose_mm_pass': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
