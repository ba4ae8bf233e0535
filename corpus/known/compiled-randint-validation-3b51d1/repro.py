# On compiled, it returns uint8[] = 252 where eager raises RuntimeError: from is out of bounds for unsigned
# char
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn():
    return torch.randint(-5, -3, [], dtype=torch.uint8, device='cpu')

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
