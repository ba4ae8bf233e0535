"""Short cuts for Dynamo and for Inductor's C++ code in a batch. Findings are always confirmed without them."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

_ENTRY = "kernel"


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Kernels that are generated in here are compiled together, when the first of them is called.

    Inductor runs the compiler once for each, and each run spends about a second on the same headers. The kernels'
    text and the flags that shape their code stay Inductor's own.
    """
    from torch._inductor import async_compile, codecache

    cache = getattr(codecache, "CppPythonBindingsCodeCache", None)
    hooks = ("load_pybinding", "call_entry_function", "extra_parse_arg")
    if not all(hasattr(cache, name) for name in hooks) or not hasattr(async_compile.AsyncCompile, "cpp_pybinding"):
        yield
        return
    units = [_Unit(cache)]

    def later(_: object, types: Sequence[str], source: str) -> Callable[..., None]:
        if units[-1].compiled:  # the backward is generated after the forward has run
            units.append(_Unit(cache))
        return units[-1].add(types, source)

    with mock.patch.object(async_compile.AsyncCompile, "cpp_pybinding", later):
        yield


@contextlib.contextmanager
def no_housekeeping() -> Iterator[None]:
    """After each graph Dynamo collects garbage, and empties the CPU's caches to time its guards for a log."""
    from torch._dynamo import config, guards

    untimed = mock.patch.object(guards, "profile_guard_manager", lambda *_: 0.0, create=True)
    with untimed, config.patch(run_gc_after_compile=False):
        yield


@contextlib.contextmanager
def quick_indices() -> Iterator[None]:
    """Inductor has SymPy simplify every index, which is slow, and most are plain sums of products already."""
    import sympy  # type: ignore[import-untyped]

    simplify = sympy.simplify

    def unless_plain(index: Any, *rest: Any, **named: Any) -> Any:
        terms = sympy.Add.make_args(index) if isinstance(index, sympy.Expr) else ()
        plain = terms and all(factor.is_Atom for term in terms for factor in sympy.Mul.make_args(term))
        return index if plain else simplify(index, *rest, **named)

    with mock.patch.object(sympy, "simplify", unless_plain):
        yield


@contextlib.contextmanager
def _quick_link() -> Iterator[None]:
    """A third of a small build goes to debug tables and to linking against torch, and neither changes the code."""
    from torch._inductor import cpp_builder

    run, flags = cpp_builder.run_compile_cmd, " -g0 -w" + (" -fuse-ld=gold" if shutil.which("ld.gold") else "")

    def quicker(command: str, cwd: str) -> None:
        # Not for the precompiled header, which plain builds share.
        run(command + flags if ".main.so" in command else command, cwd)

    with mock.patch.object(cpp_builder, "run_compile_cmd", quicker):
        yield


class _Unit:
    """Kernels that are compiled as one C++ translation unit, behind one entry point that picks among them."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._kernels: list[tuple[Sequence[str], str]] = []
        self.compiled: Callable[[int, tuple[Any, ...]], None] | None = None

    def add(self, types: Sequence[str], source: str) -> Callable[..., None]:
        number = len(self._kernels)
        self._kernels.append((types, source))

        def kernel(*arguments: Any) -> None:
            self.compiled = self.compiled or self._compile()
            self.compiled(number, arguments)

        return kernel

    def _compile(self) -> Callable[[int, tuple[Any, ...]], None]:
        sources, calls = [], []
        for number, (types, source) in enumerate(self._kernels):
            sources.append(source.replace(f" {_ENTRY}(", f" __attribute__((noinline)) {_ENTRY}{number}(", 1))
            parsed = ", ".join(f"parse_arg<{kind.replace('const ', '')}>(given, {n})" for n, kind in enumerate(types))
            calls.append(f"if (number == {number}) {_ENTRY}{number}({parsed});")

        class Joined(self._cache):  # type: ignore[name-defined, misc]
            """Inductor's Python binding, with our entry point. It formats these strings, hence the doubled braces."""

            extra_parse_arg = f"static void dispatch(int64_t number, PyObject* given) {{{{ {' '.join(calls)} }}}}"
            call_entry_function = "dispatch(parse_arg<int64_t>(args, 0), PyTuple_GET_ITEM(args, 1)); Py_RETURN_NONE;"

        with _quick_link():
            made: Callable[..., None] = Joined.load_pybinding(["int64_t", "PyObject*"], "".join(sources))
        return made
