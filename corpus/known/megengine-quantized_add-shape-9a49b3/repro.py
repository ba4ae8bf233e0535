# On megengine, output has shape [1], expected []
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import json, subprocess

def quantized_add(x, y, scales, zero_points, quant_min, quant_max):
    x = torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[0], quant_min, quant_max)
    y = torch.fake_quantize_per_tensor_affine(y, scales[1], zero_points[1], quant_min, quant_max)
    return torch.fake_quantize_per_tensor_affine(x + y, scales[2], zero_points[2], quant_min, quant_max)

def fn(x, y):
    return quantized_add(x, y, [1.0, 1.0, 1.0], [0, 0, 0], -128, 127)

def inputs():
    x = torch.tensor(1.0)
    y = torch.tensor(1.0)
    return x, y

# This part runs in the interpreter that has MegEngine. It was seen with MegEngine 1.13.0.
PROGRAM = """
import ctypes, json, sys
import megengine
import numpy as np
from megengine import Tensor
from megengine.core.tensor import dtype
from megengine.module import quantized

megengine.set_default_device('cpu0')

def fn(x, y):
    t0_module = quantized.Elemwise('add', dtype.qint8(1.0))
    t0_module.eval()
    t0 = t0_module(x.astype(dtype.qint8(1.0)), y.astype(dtype.qint8(1.0))).astype('float32')
    return [t0]

def run(function, arrays):
    return [result.numpy() for result in function(*[Tensor(array, no_cache=True) for array in arrays])]

if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, 9)  # a hang must not outlive this script
for name, given in map(json.loads, sys.stdin):
    try:
        results = run(globals()[name], [np.array(values, kind).reshape(shape) for kind, shape, values in given])
        print(json.dumps([(one.dtype.name, one.shape, one.tolist()) for one in results]), flush=True)
    except Exception as error:
        print(json.dumps({type(error).__name__: str(error.__cause__ or error)}), flush=True)
"""
python = 'build/megengine/bin/python'
child = subprocess.Popen([python, '-c', PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

def megengine(name, *args):
    given = [(str(x.dtype)[6:].replace("int64", "int32"), x.shape, x.tolist()) for x in args]
    print(json.dumps([name, given]), file=child.stdin, flush=True)
    answer = json.loads(child.stdout.readline() or json.dumps({"Crash": f"MegEngine's status is {child.wait()}"}))
    for kind in answer if isinstance(answer, dict) else ():
        raise type(kind, (Exception,), {})(answer[kind])
    return tuple(torch.tensor(values, dtype=getattr(torch, kind)).reshape(shape) for kind, shape, values in answer)

tested = lambda *args: megengine('fn', *args)[0]
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
