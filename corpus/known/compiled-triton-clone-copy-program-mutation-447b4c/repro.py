# On compiled-triton, x1 afterwards is -10, expected 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, src2):
    t0 = torch.clone(x0)
    t1 = x1.copy_(t0)
    return x0.copy_(src2)

def inputs():
    x0 = torch.tensor([[1.0]], device='cuda')
    x1 = torch.tensor([[1.0]], device='cuda')
    src2 = torch.tensor([[-10.0]], device='cuda')
    return x0, x1, src2

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
fn(*(args := inputs()))
expected = args[1]
tested(*(args := inputs()))
actual = args[1]
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
