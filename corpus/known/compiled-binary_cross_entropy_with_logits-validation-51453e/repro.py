# On compiled, it returns bool[] = True where eager raises NotImplementedError: Subtraction, the `-` operator,
# with two bool tensors is not supported. Use the `^` or `logical_xor()` operator instead.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.nn.functional.binary_cross_entropy_with_logits(x, target, reduction='none')

def inputs():
    x = torch.tensor(1.0)
    target = torch.tensor(True, dtype=torch.bool)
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
