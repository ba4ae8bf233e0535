# On compiled, it returns complex64[] = complex(1.0, 0.0) where eager raises RuntimeError: nansum on CPU does
# not support complex inputs
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nansum(x)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex64)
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
