# On compiled-triton, output 1 is 48, expected 120, and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.max_pool3d_with_indices(x, [7, 7, 7], [2, 2, 4], [2, 2, 2], [3, 1, 2], True)

def inputs():
    x = torch.tensor([1.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0,
        100.0, 2.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0,
        3.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 4.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 5.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 6.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 7.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 8.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 100.0,
        100.0, 100.0, 100.0, 100.0, 100.0], device='cuda')
    x = x.as_strided([1, 1, 14, 2, 6], [84, 1, 1, 84, 14])
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double().contiguous() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0, 0, 0].cpu(), expected[0, 0, 0, 0, 0].cpu())
