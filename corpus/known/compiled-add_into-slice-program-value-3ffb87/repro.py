# On compiled, output is 1, expected 2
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

def fn(x1, view1, other4):
    t0 = view1[:1]
    t1 = torch.ops.difftest_ops.add_into_.default(t0, other4)
    return t0

def inputs():
    x1_memory = torch.tensor([1.0, 1.0, 2.0])
    x1 = x1_memory.as_strided([3], [1])
    view1 = x1_memory.as_strided([2], [1], 1)
    other4 = torch.tensor(1.0)
    return x1, view1, other4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
