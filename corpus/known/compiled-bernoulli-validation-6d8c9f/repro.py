# On compiled, it returns float32[] = 0.0 where eager raises RuntimeError: Expected p_in >= 0 && p_in <= 1 to
# be true, but got false.  (Could this error message be improved?  If so, please report an enhancement ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.bernoulli(x)

def inputs():
    x = torch.tensor(-1.0)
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
