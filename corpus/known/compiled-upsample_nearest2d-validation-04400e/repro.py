# On compiled, it returns float32[2, 1, 2, 2, 1] where eager raises RuntimeError: It is expected input_size
# equals to 4, but got size 5
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.ops.aten.upsample_nearest2d.default(x, [2, 2], 2.0, 2.0)

def inputs():
    x = torch.tensor([[[[[1.0]]]], [[[[1.0]]]]])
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
