# On compiled, it returns float32[] = -0.13099194 where eager raises RuntimeError: uniform_ expects to return
# a [from, to) range, but found from=0 > to=-0.5
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return x.uniform_(0.0, -0.5)

def inputs():
    x = torch.tensor(1.0)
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
