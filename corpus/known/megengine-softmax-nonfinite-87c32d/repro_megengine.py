from math import nan
import megengine
import megengine.functional as F
import numpy as np
from megengine import Tensor

megengine.set_default_device('cpu0')

def fn(x):
    t0 = F.softmax(x, 0)
    return [t0]

def run(function, arrays):
    return [result.numpy() for result in function(*[Tensor(array, no_cache=True) for array in arrays])]

x = np.array([1.0, 1.0, 1.0, nan], 'float32')
actual = run(fn, [x])[0]
assert (actual.dtype, actual.shape) == ('float32', (4,)), actual
expected = nan  # PyTorch's value at the worst element
np.testing.assert_allclose(float(actual[(0,)]), expected, rtol=0, atol=1.18e-38)
