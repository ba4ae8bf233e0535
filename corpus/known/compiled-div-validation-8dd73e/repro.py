# On compiled, the process was killed by SIGILL where eager raises RuntimeError: ZeroDivisionError
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.ops.aten.div.Scalar_mode(x, 0, rounding_mode='trunc')

def inputs():
    x = torch.tensor(1, dtype=torch.int64)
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
