"""Has Triton compile a kernel as for an H100. Triton's private names are here, and only this module imports it."""

import contextlib
import copy
import functools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, code_generator, make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import Autotuner, JITFunction, interpreter, jit
from triton.tools.tensor_descriptor import TensorDescriptor

from difftest.backends.errors import causes
from difftest.backends.triton.interpreter import Kernel
from difftest.backends.triton.ttir import cannot

TARGET = GPUTarget("cuda", 90, 32)
# For this older GPU, Triton rewrites tensor descriptors as plain pointers. Nothing else differs at this stage.
_WITHOUT_DESCRIPTORS = 80
# What Triton's own interpreter replaces in `triton.language.core`, beside the builtins.
_REPLACED = ("range", "static_range", "static_assert", "static_print", "multiple_of", "max_contiguous", "max_constancy")
Arguments = Sequence[tuple[str, Any]]
Launch = Callable[[Kernel, Sequence[int], Arguments], None]


@functools.cache
def _backend() -> Any:
    return make_backend(TARGET)


def kernel_of(function: Any, signature: Any, constants: Any, options: Mapping[str, Any]) -> Kernel:
    """Runs Triton's front end, which raises what it would raise on a GPU."""
    backend, context = _backend(), ir.context()
    parsed = backend.parse_options(dict(options))
    ir.load_dialects(context)
    backend.load_dialects(context)
    with compiling():
        hooks = backend.get_codegen_implementation(parsed), backend.get_module_map()
        module = ASTSource(function, signature, constants).make_ir(TARGET, parsed, *hooks, context)
    return Kernel(str(backend.make_ttir(module, {}, parsed, _WITHOUT_DESCRIPTORS)))


def assemble(function: Any, signature: Any, constants: Any, attributes: Any, options: Mapping[str, Any]) -> None:
    """Runs the whole compiler, down to machine code, for the errors that it raises."""
    with compiling():
        triton.compile(ASTSource(function, signature, constants, attributes), TARGET, dict(options))


def take_over(is_wanted: Callable[[], bool], launch: Launch) -> None:
    """From now on, while `is_wanted()`, a kernel that is given no tensor of a GPU's goes to `launch`."""
    if "cpu" in triton.backends.backends:  # this build of Triton has a real back end for CPUs
        return

    def divert(owner: Any, instead: Callable[..., None]) -> None:
        usual = owner.run

        def run(self: Any, *args: Any, **kwargs: Any) -> Any:
            if is_wanted() and all(tensor.is_cpu for tensor in _tensors((*args, *kwargs.values()))):
                return instead(self, *args, **kwargs)
            return usual(self, *args, **kwargs)

        owner.run = run

    def interpreted(function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        if warmup:
            raise cannot("warmup(), which gives a GPU's binary")
        for hook in function.pre_run_hooks:
            hook(*args, **kwargs)
        kernel, named, arguments = _specialised(_compilable(function), args, kwargs)
        launch(kernel, grid(named) if callable(grid) else grid, arguments)

    divert(JITFunction, interpreted)
    divert(interpreter.InterpretedFunction, interpreted)
    divert(Autotuner, _untimed)


def _specialised(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Kernel, dict[str, Any], Arguments]:
    """The kernel for these arguments, all the arguments by name, and those that the kernel takes when it runs."""
    if function.is_gluon():
        raise cannot("Gluon")
    if "_interpreted" not in vars(function):
        function._interpreted = jit.create_function_from_signature(function.signature, function.params, _backend()), {}
    bind, kernels = function._interpreted
    kwargs["debug"] = kwargs.get("debug", function.debug) or triton.knobs.runtime.debug
    named, specialisation, options = bind(*args, **kwargs)
    # Triton also specialises on alignment, which changes nothing that is computed.
    key = repr(
        [
            options,
            *(
                kind if isinstance(kind, str) and kind != "constexpr" else (kind, value)
                for kind, value in specialisation
            ),
        ]
    )
    if key not in kernels:
        _, signature, constants, _ = function._pack_args(_backend(), kwargs, named, specialisation, options)
        constants = {path: _compilable(value) for path, value in constants.items()}
        kernels[key] = kernel_of(function, signature, constants, kwargs)
    typed = zip(named.items(), specialisation, strict=True)
    return kernels[key], named, [item for (name, value), (kind, _) in typed for item in _flat(name, value, kind)]


def _flat(name: str, value: Any, kind: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(kind, tuple):
        for index, (item, item_kind) in enumerate(zip(value, kind, strict=True)):
            yield from _flat(f"{name}[{index}]", item, item_kind)
    elif isinstance(value, TensorDescriptor):
        layout = [*value.shape, *value.strides]
        flags = [value.padding == "nan", *([value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else [])]
        yield from ((name, item) for item in (value.base, *layout, *flags, *layout))
    elif kind != "constexpr":
        yield name, value.base if isinstance(value, jit.TensorWrapper) else value


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, TensorDescriptor | jit.TensorWrapper):
        yield value.base
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors(item)


def by_sizes(choices: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """The choices in an order that follows from the tensors' sizes: a search meets them all, and a case repeats."""
    first = zlib.crc32(repr([tuple(tensor.shape) for tensor in _tensors(tuple(arguments))]).encode()) % len(choices)
    return [*choices[first:], *choices[:first]]


def _untimed(tuner: Any, /, *args: Any, **kwargs: Any) -> None:
    """Stands in for the autotuner. Any of its configurations might be the fastest on some GPU, if it compiles."""
    tuner = copy.copy(tuner)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
    for config in (order := by_sizes(configs, (*args, *kwargs.values()))):
        named = {**tuner.nargs, **kwargs, **config.all_kwargs()}
        if config.pre_hook:
            config.pre_hook(named)
        try:
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())
        except Exception as error:
            if config is order[-1] or not any(isinstance(link, CompileTimeAssertionFailure) for link in causes(error)):
                raise
        else:
            return


# With TRITON_INTERPRET=1, `@triton.jit` makes objects that the front end does not know, for `tl.sum` and its like too.


class _Twin(JITFunction):  # type: ignore[misc]
    """What `@triton.jit` would have made of a function without TRITON_INTERPRET=1."""

    def get_capture_scope(self) -> dict[str, Any]:
        return {name: _compilable(value) for name, value in super().get_capture_scope().items()}

    @property
    def cache_key(self) -> str:
        return f"{triton.__version__} {self.src}"


def _compilable(value: Any) -> Any:
    if type(value) is not interpreter.InterpretedFunction:
        return value
    if "_twin" not in vars(value):
        value._twin = _Twin(value.fn, **value.kwargs)
    return value._twin


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """In here Triton compiles, whatever TRITON_INTERPRET says or said."""
    generator = code_generator.CodeGenerator
    attribute, call = generator.get_Attribute, generator.call_JitFunction
    with contextlib.ExitStack() as stack:
        if triton.knobs.runtime.interpret or _has_interpreted_functions():
            _undo_interpreter()
            stack.enter_context(triton.knobs.runtime.scope())
            triton.knobs.runtime.interpret = False
            patches: list[tuple[Any, str, Any]] = [
                (generator, "get_Attribute", lambda *args: _compilable(attribute(*args))),
                (generator, "call_JitFunction", lambda self, fn, *a, **k: call(self, _compilable(fn), *a, **k)),
            ]
            methods = ((name, value) for name, value in vars(tl).items() if name in vars(tl.tensor))
            patches += [(tl.tensor, name, twin) for name, value in methods if (twin := _compilable(value)) is not value]
            for owner, name, value in patches:
                stack.enter_context(mock.patch.object(owner, name, value))
        yield


def _has_interpreted_functions() -> bool:
    return _compilable(tl.sum) is not tl.sum or bool(interpreter.InterpretedFunction.rewritten_fn)


def _undo_interpreter() -> None:
    """Triton's interpreter leaves its patches in `triton.language.core`. It makes them anew whenever it runs."""
    for name, value in list(vars(tl.core).items()):
        while getattr(value, "__module__", "") == interpreter.__name__ and getattr(value, "__kwdefaults__", None):
            value = value.__kwdefaults__["member"]
        setattr(tl.core, name, getattr(tl, name) if name in _REPLACED else value)
