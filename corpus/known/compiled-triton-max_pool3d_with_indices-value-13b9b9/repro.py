# On compiled-triton, output 1[0, 0, 0, 0, 0] is -1, expected 0 (1 of 2 elements are wrong), and not because
# of a tie
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x):
    return torch.nn.functional.max_pool3d_with_indices(x, [2, 1, 1], [1, 1, 1], [1, 0, 0])

def inputs():
    x = torch.tensor([[[[[-inf]]]]], device='cuda')
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0, 0, 0].cpu(), expected[0, 0, 0, 0, 0].cpu())
