# On compiled, IndexError: The shape of the mask torch.Size([2, 2, 2]) at index 0 does not match the shape of
# the indexed tensor torch.Size([2, 2, 1]) at index 2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x1, running_mean2, running_var2, indices0_3):
    t0 = torch.conv1d(x1, x1, bias=None, stride=[1], padding='same', dilation=[2])
    t1 = torch.nn.functional.batch_norm(t0, running_mean=running_mean2, running_var=running_var2, weight=None, bias=None, training=False, momentum=0.1, eps=1e-05)
    t2 = torch.ops.aten.index.Tensor(t1, [indices0_3])
    return t2

def inputs():
    x1 = torch.tensor([[[1.0, 2.0]], [[3.0, 4.0]]])
    running_mean2 = torch.tensor([1.0, 2.0])
    running_var2 = torch.tensor([1.0, 2.0])
    indices0_3 = torch.full([2, 2, 2], True, dtype=torch.bool)
    return x1, running_mean2, running_var2, indices0_3

torch.set_num_threads(1)
torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
