# On compiled-triton, x0 afterwards[0] is 3, expected 1 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0):
    t0 = torch.ops.aten.squeeze_.dim(view0, 0)
    return torch.ops.aten.fill_.Scalar(t0, 3)

def inputs():
    x0_memory = torch.tensor([1.0, 1.0], device='cuda')
    x0 = x0_memory.as_strided([2], [1])
    view0 = x0_memory.as_strided([1], [1], 1)
    return x0, view0

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
fn(*(args := inputs()))
expected = args[0]
tested(*(args := inputs()))
actual = args[0]
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
