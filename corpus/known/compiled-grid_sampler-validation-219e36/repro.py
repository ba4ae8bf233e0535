# On compiled, it returns float32[1, 1, 1, 1] = [[[[0.25]]]] where eager raises RuntimeError: expected scalar
# type Float but found Byte
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grid):
    return torch.grid_sampler(x, grid, 0, 0, False)

def inputs():
    x = torch.tensor([[[[1.0]]]])
    grid = torch.tensor([[[[1, 1]]]], dtype=torch.uint8)
    return x, grid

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
