"""A stand-in accelerator, written in Python: `difftest run --import tests/gpu/standin.py --device standin`.

It computes with the CPU's kernels, and differs from the CPU as real accelerators do. A bad index is a fault that every
later call repeats, random numbers come from its own generator, a storage is a handle and not an address, it has no
integer `mm`, and it alone has a float16 FFT and `fused_square`. The variable STANDIN lists further quirks:

    asserts      negating float16 is a fault too, which only the next call reports
    no-float64   it holds no float64, as on MPS
    small        no allocation may pass 4 KiB
    several      there are three of it
    no-fork      it does not open in a forked process
    atomics      `index_add` adds in the result's dtype, in a random order
    no-state     it does not show its generator's state

Importing it changes torch for good, so only a process of its own may.
"""

import math
import os
import random
import types

import psutil
import torch
from torch.utils import _pytree, backend_registration

NAME = "standin"
MEMORY = 1 << 32
aten = torch.ops.aten
_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_VIEWS = ("set_", "as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex")
# These have no CPU kernel, but one for all devices, which would look for a vendor's hooks.
_SHARED = ("copy_", "convolution", "convolution_backward", "native_layer_norm", "native_group_norm")


class Module(types.ModuleType):
    """`torch.standin`, which holds the device's state."""

    quirks = frozenset(os.environ.get("STANDIN", "").split())
    faulted = False
    current = 0
    generator = torch.Generator().manual_seed(0)

    def is_available(self):
        return True

    is_initialized = is_available

    def _is_in_bad_fork(self):
        return False

    def device_count(self):
        return 3 if "several" in self.quirks else 1

    def current_device(self):
        return self.current

    def set_device(self, index):
        self.current = index

    def get_device_name(self, device=None):
        return f"Stand-in {self.current}"

    def manual_seed_all(self, seed):
        self.generator.manual_seed(seed)

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def __getattr__(self, name):
        if name == "get_rng_state" and "no-state" not in self.quirks:
            return lambda device=None: self.generator.get_state()
        raise AttributeError(name)


device = Module(NAME)
backend_registration._setup_privateuseone_for_python_backend(NAME, device)
# A device guard that is written in Python knows only the index 0.
torch.accelerator.set_device_index, torch.accelerator.current_device_index = device.set_device, device.current_device
_handles = set()


def _forked():
    return psutil.Process().cmdline() == psutil.Process().parent().cmdline()


def _storage_on(where, storage):
    """The same bytes, as a storage of another device."""
    borrowed = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), torch.device(where), storage.nbytes())
    borrowed.lender = storage
    return borrowed


def _clone_storage(storage, usual=torch.UntypedStorage.clone):
    if storage.device.type != NAME:
        return usual(storage)
    copy = _storage_on(f"{NAME}:0", usual(_storage_on("cpu", storage)))
    _handles.add(copy.data_ptr())
    return copy


# A device in Python has no allocator, and copying a module's buffers would ask for one.
torch.UntypedStorage.clone = _clone_storage


def _point(tensor, storage, model):
    aten.set_.source_Storage_storage_offset.redispatch(
        _CPU_KERNEL, tensor, storage, model.storage_offset(), model.shape, model.stride()
    )
    torch._C._set_conj(tensor, model.is_conj())
    torch._C._set_neg(tensor, model.is_neg())
    return tensor


class Launch:
    """One call of an operator: its arguments go to the CPU without a copy, and its results come back."""

    def __init__(self, op):
        self.op, self.originals, self.storages = op, {}, {}

    def to_cpu(self, value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor):
            return value
        twin = value
        if not value.is_cpu:
            storage = value.untyped_storage()
            if storage.nbytes() and storage.data_ptr() not in _handles:
                raise RuntimeError("that is no handle to a buffer")
            shared = _storage_on("cpu", storage) if storage.nbytes() else torch.UntypedStorage()
            twin = _point(torch.empty(0, dtype=value.dtype), shared, value)
            self.storages[shared._cdata] = storage
        elif value.dim() and self.op is not aten.copy_.default and "index" not in str(self.op):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {self.op}")
        self.originals[id(twin)] = value, twin
        return twin

    def to_device(self, result):
        if not isinstance(result, torch.Tensor):
            return result
        original, _ = self.originals.get(id(result), (None, None))
        if original is result:
            return result
        if result.layout is not torch.strided or result.is_quantized:
            raise NotImplementedError(f"Could not run {self.op}: the stand-in has only dense tensors")
        if "no-float64" in device.quirks and result.dtype in (torch.float64, torch.complex128):
            raise TypeError("the stand-in does not support float64")
        shared = result.untyped_storage()
        if shared.nbytes() > (1 << 12 if "small" in device.quirks else MEMORY):
            raise torch.OutOfMemoryError("the stand-in is out of memory")
        storage = self.storages.get(shared._cdata)
        if storage is None or storage.nbytes() != shared.nbytes():
            storage = _storage_on(f"{NAME}:0", shared)
            _handles.add(storage.data_ptr())
        elif original is not None and (original.shape, original.stride()) == (result.shape, result.stride()):
            return original
        empty = torch._C._acc.create_empty_tensor((0,), result.dtype) if original is None else original
        return _point(empty, storage, result)


def _compute(op, *args, **kwargs):
    if op is aten.empty.memory_format and math.prod(args[0]) > MEMORY:
        raise torch.OutOfMemoryError("the stand-in is out of memory")
    if op.overloadpacket is aten.mm and not args[0].is_floating_point():
        raise RuntimeError("the stand-in has no integer mm")
    if op is aten._fft_r2c.default and args[0].dtype is torch.float16:
        return op(args[0].float(), *args[1:]).to(torch.complex32)
    if op is aten.index_add.default and "atomics" in device.quirks and args[2].dim() and args[0].dim():
        (total, dim, index, source), order = args, range(len(args[2]))
        total = total.clone()
        for place in random.sample(order, len(order)):
            total.index_add_(dim, index[place : place + 1], source.narrow(dim, place, 1), **kwargs)
        return total
    if any(isinstance(value, int | float | complex) for value in args[:2]) and op._overloadname == "Tensor":
        return op.overloadpacket(*args, **kwargs)  # a number that torch had wrapped as a tensor arrives bare
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return op(*args, **kwargs)
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(device.generator.get_state())
        result = op(*args, **kwargs)
        device.generator.set_state(torch.get_rng_state())
    return result


def _kernel(op, compute=_compute):
    def launch(*args, **kwargs):
        if "no-fork" in device.quirks and _forked():
            raise RuntimeError("the stand-in cannot be opened in a forked process")
        if not device.faulted:
            call = Launch(op)
            with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C.DisableTorchFunction():
                args, kwargs = _pytree.tree_map(call.to_cpu, (args, kwargs))
                try:
                    result = _pytree.tree_map(call.to_device, compute(op, *args, **kwargs))
                except (IndexError, RuntimeError) as error:
                    if "index" not in str(op) or "out of" not in str(error) or "memory" in str(error):
                        raise
                else:
                    negates = op is aten.neg.default and args[0].dtype is torch.float16
                    device.faulted = negates and "asserts" in device.quirks
                    return result
        device.faulted = True
        raise torch.AcceleratorError("device-side assert triggered")

    return launch


def _view(op):
    return lambda *args, **kwargs: op.redispatch(_CPU_KERNEL, *args, **kwargs)


_aten = torch.library.Library("aten", "IMPL")
for _name in torch._C._dispatch_get_all_op_names():
    _space, _, _rest = _name.partition("::")
    _stem, _, _overload = _rest.partition(".")
    _has = torch._C._dispatch_has_kernel_for_dispatch_key
    if _space == "aten" and not _has(_name, "CompositeImplicitAutograd") and (_has(_name, "CPU") or _stem in _SHARED):
        _op = getattr(getattr(aten, _stem), _overload or "default")
        _aten.impl(_op, _view(_op) if _stem in _VIEWS else _kernel(_op), "PrivateUse1")

_own = torch.library.Library(NAME, "DEF")
_own.define("fused_square(Tensor x) -> Tensor")
_fused = torch.ops.standin.fused_square.default
_own.impl(_fused, _kernel(_fused, lambda op, x: (x * x).bfloat16().to(x.dtype)), "PrivateUse1")


def square(x):
    """Like torch's attention and batch norm, it takes a coarser, fused kernel where the device has one."""
    return _fused(x) if x.device.type == NAME and torch.backends.cudnn.enabled else x * x


device.square = square
