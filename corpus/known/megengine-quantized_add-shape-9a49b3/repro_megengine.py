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

x = np.array(1.0, 'float32')
y = np.array(1.0, 'float32')
actual = run(fn, [x, y])[0]
assert (actual.dtype, actual.shape) == ('float32', ()), actual
