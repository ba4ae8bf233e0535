# On compiled, it returns float32[1, 0, 2] where eager raises RuntimeError: Non-empty 3D data tensor expected
# but got a tensor with sizes [1, 0, 1]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0], mode='nearest')

def inputs():
    x = torch.zeros([1, 0, 1])
    return (x,)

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
