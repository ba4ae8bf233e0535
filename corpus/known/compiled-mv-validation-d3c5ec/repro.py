# On compiled, it returns float32[1] = [1.0] where eager raises RuntimeError: addmv input tensors must have
# the same dtype, but got Float, Long, and Float
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, vec):
    return torch.mv(x, vec)

def inputs():
    x = torch.tensor([[1]], dtype=torch.int64)
    vec = torch.tensor([1.0])
    return x, vec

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
