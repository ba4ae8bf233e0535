# On compiled, it returns int64[1] = [1] where eager raises RuntimeError: one_hot is only applicable to index
# tensor of type LongTensor.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.one_hot(x, 1)

def inputs():
    x = torch.tensor(0.0, dtype=torch.float64)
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
