# On compiled-triton, gradient of src[1] is 0.5, and differences of the float64 forward give 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, index, src):
    return torch.scatter_reduce(x, 0, index, src, 'prod')

def inputs():
    x = torch.tensor([1.0], device='cuda')
    index = torch.tensor([0], dtype=torch.int64, device='cuda')
    src = torch.tensor([1.0, 2.0], device='cuda')
    x.requires_grad_()
    src.requires_grad_()
    return x, index, src

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([1.0])
    return torch.autograd.grad(out, args[2], upstream.to(out), materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() if x.is_floating_point() else x for x in inputs()]
    args[2].data[1] += s
    out = fn(*args)
    upstream = torch.tensor([1.0])
    return (out.conj() * upstream.to(out)).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())  # this call is still right
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[1].cpu(), expected.to('cpu', torch.float32), equal_nan=True)
