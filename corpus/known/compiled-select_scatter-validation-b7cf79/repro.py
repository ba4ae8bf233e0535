# On compiled, it returns float32[2, 1] = [[1.0], [1.0]] where eager raises RuntimeError: expected src to have
# a size equal to the slice of self. src size = [], slice size = [1]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, src):
    return torch.select_scatter(x, src, 0, 0)

def inputs():
    x = torch.tensor([[1.0], [1.0]])
    src = torch.tensor(1.0)
    return x, src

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
