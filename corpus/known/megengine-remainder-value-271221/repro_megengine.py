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

x = np.array(-0.5, 'float32')
actual = run(fn, [x])[0]
assert (actual.dtype, actual.shape) == ('float32', ()), actual
expected = 0.5  # PyTorch's value at the worst element
np.testing.assert_allclose(float(actual[()]), expected, rtol=0, atol=1.17e-06)
