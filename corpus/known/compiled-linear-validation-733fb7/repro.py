# On compiled, it returns float64[1] = [2.0] where eager raises RuntimeError: mat1 and mat2 must have the same
# dtype, but got Double and Float
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight, bias):
    return torch.nn.functional.linear(x, weight, bias)

def inputs():
    x = torch.tensor([1.0], dtype=torch.float64)
    weight = torch.tensor([[1.0]])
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
