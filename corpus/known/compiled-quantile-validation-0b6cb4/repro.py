# On compiled, it returns float32[] = 1.0 where eager raises RuntimeError: quantile() q values must be in the
# range [0, 1]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, q):
    return torch.quantile(x, q)

def inputs():
    x = torch.tensor(1.0)
    q = torch.tensor(-1.0)
    return x, q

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
