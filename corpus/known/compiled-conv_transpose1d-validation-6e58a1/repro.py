# On compiled, it returns float32[1, 1, 1] = [[[2.0]]] where eager raises RuntimeError: result type Float
# can't be cast to the desired output type Long
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight, bias):
    return torch.conv_transpose1d(x, weight, bias)

def inputs():
    x = torch.tensor([[[1]]], dtype=torch.int64)
    weight = torch.tensor([[[1]]], dtype=torch.int64)
    bias = torch.tensor([1.0])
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
