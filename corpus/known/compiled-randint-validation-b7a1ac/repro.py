# On compiled, it returns bool[] = False where eager raises RuntimeError: to - 1 is out of bounds for bool
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn():
    return torch.randint(3, [], dtype=torch.bool, device='cpu')

def inputs():
    return ()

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
