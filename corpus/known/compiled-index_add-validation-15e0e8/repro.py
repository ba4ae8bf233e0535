# On compiled, it returns float32[] = 2.0 where eager raises RuntimeError: index_add_(): self (Float) and
# source (Bool) must have the same scalar type
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, index, source):
    return torch.index_add(x, 0, index, source)

def inputs():
    x = torch.tensor(1.0)
    index = torch.tensor([0], dtype=torch.int64)
    source = torch.tensor(True, dtype=torch.bool)
    return x, index, source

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
