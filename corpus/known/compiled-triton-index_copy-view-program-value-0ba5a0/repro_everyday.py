# On compiled-triton, output[1] is 1065353216, expected 1 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, index5, source5):
    t0 = x0.view(torch.int32)
    return t0.index_copy_(0, index5, source5)

def inputs():
    x0 = torch.tensor([1.0, 2.0], device='cuda')
    index5 = torch.tensor(1, dtype=torch.int64, device='cuda')
    source5 = torch.tensor(1, dtype=torch.int32, device='cuda')
    return x0, index5, source5

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu())
