# On eager, IndexError: select(): index 2 out of range for tensor of size [1] at dimension 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def directions(xs, number):
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)

def jvp_of_vjp(f, xs, along):

    def gradients(*xs):
        out, backward = torch.func.vjp(f, *xs)[:2]
        return backward(along([out], 3)[0])
    return torch.func.jvp(gradients, xs, along(xs, 1))[1]

def fn(self0, self1, self2, tensor10, tensor11, tensor12, tensor20, tensor21, tensor22):
    call = lambda self0, self1, self2, tensor10, tensor11, tensor12, tensor20, tensor21, tensor22: torch.ops.aten._foreach_addcdiv.Scalar([self0, self1, self2], [tensor10, tensor11, tensor12], [tensor20, tensor21, tensor22])
    t0 = call(self0, self1, self2, tensor10, tensor11, tensor12, tensor20, tensor21, tensor22)
    t1 = jvp_of_vjp(lambda *xs: call(*xs)[2], (self0, self1, self2, tensor10, tensor11, tensor12, tensor20, tensor21, tensor22), directions)
    return (t0, t1)

def inputs():
    self0 = torch.tensor(1.0)
    self1 = torch.tensor(1.0)
    self2 = torch.tensor([1.0])
    tensor10 = torch.tensor(1.0)
    tensor11 = torch.tensor(1.0)
    tensor12 = torch.tensor([1.0])
    tensor20 = torch.tensor(1.0)
    tensor21 = torch.tensor(1.0)
    tensor22 = torch.tensor([1.0])
    return self0, self1, self2, tensor10, tensor11, tensor12, tensor20, tensor21, tensor22

torch.set_num_threads(1)
tested = fn
tested(*inputs())
