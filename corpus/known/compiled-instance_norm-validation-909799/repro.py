# On compiled, it returns float32[1, 1, 2] = [[[1.0, 1.0]]] where eager raises RuntimeError: mixed dtype
# (CPU): expect parameter to have scalar type of Float
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, bias):
    return torch.instance_norm(x, None, bias, None, None, True, 0.1, 1e-05, False)

def inputs():
    x = torch.tensor([[[1.0, 1.0]]])
    bias = torch.tensor([complex(1.0, 0.0)], dtype=torch.complex64)
    return x, bias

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
