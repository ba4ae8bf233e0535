# On compiled-triton, it gives 1, which this random operator never gives on these arguments
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, None)

def inputs():
    x = torch.tensor(1.0, device='cuda')
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def quantiles(function):
    return torch.stack([function(*inputs())[0] for _ in range(2000)]).flatten().double().nan_to_num().sort().values

expected, again, actual = quantiles(fn), quantiles(fn), quantiles(tested)
chance = (again - expected).abs().mean() + 0.005 * expected.abs().mean()
assert (actual - expected).abs().mean() <= 5 * chance, (actual.mean(), expected.mean())
