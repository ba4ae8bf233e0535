# On compiled, it returns float32[1, 1, 0, 2] where eager raises RuntimeError: Input and output sizes should
# be greater than 0, but got input (H: 0, W: 1) output (H: 0, W: 2)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.0], align_corners=False, mode='bicubic')

def inputs():
    x = torch.zeros([1, 1, 0, 1])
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
