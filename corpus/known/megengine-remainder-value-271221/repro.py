# On megengine, output is -0.5, expected 0.5; off by 1 (200%), rounding explains 1.2e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import json, subprocess

def fn(x):
    return torch.remainder(x, 1)

def inputs():
    x = torch.tensor(-0.5)
    return (x,)

# This part runs in the interpreter that has MegEngine. It was seen with MegEngine 1.13.0.
PROGRAM = """
import ctypes, json, sys
import megengine
import megengine.functional as F
import numpy as np
from megengine import Tensor

megengine.set_default_device('cpu0')

def fn(x):
    t0 = F.mod(x, 1.0)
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
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-06, equal_nan=True)
