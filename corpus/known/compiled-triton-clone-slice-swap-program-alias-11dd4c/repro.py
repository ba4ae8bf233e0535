# On compiled-triton, output shares memory with x1, and in eager it is a new tensor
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

def fn(x1, x2):
    t0 = x1[4:]
    t1 = torch.ops.difftest_ops.swap_.default(x2, t0)
    return torch.clone(x1)

def inputs():
    x1 = torch.arange(1, 9, device='cuda').to(torch.float32).reshape([8, 1, 1])
    x2 = torch.tensor([[[1.0]], [[2.0]], [[3.0]], [[4.0]]], device='cuda')
    return x1, x2

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
