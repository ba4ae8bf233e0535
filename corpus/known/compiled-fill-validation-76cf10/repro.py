# On compiled, it returns float16[2] = [inf, inf] where eager raises RuntimeError: value cannot be converted
# to type c10::Half without overflow
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.fill(x, 1099511627776.0)

def inputs():
    x = torch.tensor([1.0, 1.0], dtype=torch.float16)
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
