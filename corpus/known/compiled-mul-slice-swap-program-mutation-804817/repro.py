# On compiled, x1 afterwards[0, 2, 0] is 6, expected 9 (2 of 6 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def define_operators():

    def add_into(self, other):
        self.add_(other)

    def swap(self, other):
        kept = self.clone()
        self.copy_(other)
        other.copy_(kept)
    if not hasattr(torch.ops.difftest_ops, 'swap_'):
        torch.library.define('difftest_ops::add_into_', '(Tensor(a!) self, Tensor other) -> ()')
        torch.library.define('difftest_ops::swap_', '(Tensor(a!) self, Tensor(b!) other) -> ()')
        torch.library.impl('difftest_ops::add_into_', 'default', add_into)
        torch.library.impl('difftest_ops::swap_', 'default', swap)

define_operators()

def fn(x1, other1, x4):
    t0 = x1.mul_(other1)
    t1 = other1[:, :-1:2]
    t2 = torch.ops.difftest_ops.swap_.default(x4, t1)
    return t1

def inputs():
    x1 = torch.arange(1, 7).to(torch.float32).reshape([1, 6, 1])
    other1 = torch.arange(1, 7).to(torch.float32).reshape([1, 6, 1])
    x4 = torch.tensor([[[1.0], [2.0], [3.0]]])
    return x1, other1, x4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
fn(*(args := inputs()))
expected = args[0]
tested(*(args := inputs()))
actual = args[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
