# On compiled, it returns float32[] = nan where eager raises RuntimeError: all elements of input should be
# between 0 and 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.nn.functional.binary_cross_entropy(x, target)

def inputs():
    x = torch.tensor(-1.0)
    target = torch.tensor(1.0)
    return x, target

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
