# On compiled, it returns float32[] = -1.0 where eager raises RuntimeError: expected target dtype to be Long
# or Byte, but got Int
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.nn.functional.nll_loss(x, target)

def inputs():
    x = torch.tensor([1.0])
    target = torch.tensor(0, dtype=torch.int32)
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
