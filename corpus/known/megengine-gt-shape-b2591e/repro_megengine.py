import megengine
import megengine.functional as F
import numpy as np
from megengine import Tensor

megengine.set_default_device('cpu0')

def fn(x, other):
    t0 = F.greater(x, other)
    return [t0]

def run(function, arrays):
    return [result.numpy() for result in function(*[Tensor(array, no_cache=True) for array in arrays])]

x = np.array(1.0, 'float32')
other = np.array(1.0, 'float32')
actual = run(fn, [x, other])[0]
assert (actual.dtype, actual.shape) == ('bool', ()), actual
