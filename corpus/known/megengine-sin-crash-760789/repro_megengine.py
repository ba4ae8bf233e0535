from math import inf
import megengine
import megengine.functional as F
import numpy as np
from megengine import Tensor

megengine.set_default_device('cpu0')

def fn(x):
    t0 = F.sin(x)
    return [t0]

def run(function, arrays):
    return [result.numpy() for result in function(*[Tensor(array, no_cache=True) for array in arrays])]

x = np.array([1.0, 1.0, 1.0, inf, 1.0, 1.0, 1.0, 1.0], 'float32')
import faulthandler
faulthandler.dump_traceback_later(30, exit=True)
actual = run(fn, [x])[0]
