# On compiled, it returns float32[2, 1, 1] = [[[1.0]], [[1.0]]] where eager raises RuntimeError: output with
# shape [1, 1] doesn't match the broadcast shape [2, 1, 1]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(query, key, value, attn_mask):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask)

def inputs():
    query = torch.tensor([[1.0]])
    key = torch.tensor([[1.0]])
    value = torch.tensor([[1.0]])
    attn_mask = torch.tensor([[[True]], [[True]]], dtype=torch.bool)
    return query, key, value, attn_mask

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
