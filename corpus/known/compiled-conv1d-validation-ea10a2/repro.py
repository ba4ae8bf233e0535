# On compiled, it returns bfloat16[1, 1, 1] = [[[2.0]]] where eager raises RuntimeError: Input type
# (CPUBFloat16Type) and bias type (torch.LongTensor) should be the same or input should be a MKLDNN tensor ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight, bias):
    return torch.ops.aten.conv1d.padding(x, weight, bias)

def inputs():
    x = torch.tensor([[[1.0]]], dtype=torch.bfloat16)
    weight = torch.tensor([[[1.0]]], dtype=torch.bfloat16)
    bias = torch.tensor([1], dtype=torch.int64)
    return x, weight, bias

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def refuses(function, name):
    try:
        result = function(*inputs())
    except Exception as error:
        print(name, 'raises', repr(error))
        return True
    print(name, 'returns', result)
    return False

if refuses(fn, 'eager'):
    assert refuses(tested, 'the backend'), 'the backend accepts a call that eager refuses'
