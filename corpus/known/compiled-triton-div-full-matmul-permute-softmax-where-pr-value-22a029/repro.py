# On compiled-triton, output is 0, expected 1; off by 1 (100%), eager by 0, rounding explains 3.3e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, condition8):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [0, 1, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.full([], 8.0, dtype=torch.float32, device='cuda')
    t6 = torch.div(t4, t5)
    t7 = torch.full([], 0, dtype=torch.float32, device='cuda')
    t8 = torch.where(condition8, t6, t7)
    t9 = torch.softmax(t8, -1)
    return torch.matmul(t9, t2)

def inputs():
    x0 = torch.tensor([[[[1.0]]]], device='cuda')
    x1 = torch.tensor([[[[1.0]]]], device='cuda')
    x2 = torch.tensor([[[[1.0]]]], device='cuda')
    condition8 = torch.tensor(False, dtype=torch.bool, device='cuda')
    return x0, x1, x2, condition8

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
