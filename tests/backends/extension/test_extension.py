"""Building, caching and binding a user's sources. They avoid torch's headers, which take long to compile."""

import fcntl
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import difftest
from difftest.backends import Extension
from difftest.backends.extension import building, toolchain
from difftest.backends.extension.building import Recipe

CPU = torch.device("cpu")
# A pybind module only saves writing this; to its importer it is the same.
MODULE = """
#include <Python.h>
#include "method.h"
#define JOIN(a, b) a##b
#define INIT(name) JOIN(PyInit_, name)
#define QUOTE(name) #name
#define TEXT(name) QUOTE(name)
static PyObject* absolute(PyObject*, PyObject* x) { return PyObject_CallMethod(x, "abs", nullptr); }
static PyObject* negative(PyObject*, PyObject* x) { return PyObject_CallMethod(x, METHOD, nullptr); }
static PyMethodDef methods[] = {{"absolute", absolute, METH_O}, {"negative", negative, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, TEXT(TORCH_EXTENSION_NAME), nullptr, -1, methods};
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() { return PyModule_Create(&module); }
"""


@pytest.fixture
def source(tmp_path):
    """Its `negative` is wrong."""
    (tmp_path / "method.h").write_text('#define METHOD "clone"\n')
    (tmp_path / "signs.cpp").write_text(MODULE)
    return tmp_path / "signs.cpp"


@pytest.fixture
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))


def magnitude(x):
    return x.abs()


def recipe(source, cuda=False, **options):
    return Recipe("signs", (str(source),), cuda, **options)


@pytest.mark.slow
def test_a_function_is_checked_replayed_and_reproduced_until_it_is_fixed(source, python, reproduce):
    extension = Extension(source)
    difftest.check(extension.absolute, like=torch.ops.aten.abs.default, cases=5)
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(extension.negative, like=torch.ops.aten.neg.default, cases=5)
    script = caught.value.reproducer
    assert reproduce(script) == ["AssertionError"]
    assert "still fails" in python("-m", "difftest", "replay", script.parent).stdout
    source.with_name("method.h").write_text('#define METHOD "neg"\n')
    assert reproduce(script) == ["passed"]
    difftest.check(extension.negative, like=torch.ops.aten.neg.default, cases=5)  # the same object builds it anew


@pytest.mark.slow
def test_references_may_be_operators_or_plain_functions(source):
    extension = Extension(source, {torch.ops.aten.neg.default: "negative", magnitude: "absolute"})
    x = torch.tensor([1.0, -2.0])
    assert extension.operators() == ["aten.neg.default"]
    assert difftest.compare("aten.neg.default", x, backend=extension).status == "fail"
    assert difftest.compare(magnitude, x, backend=extension).status == "pass"
    assert difftest.compare(magnitude, x, backend=Extension(source, {magnitude: "negative"})).status == "fail"


@pytest.mark.slow
def test_a_misspelt_kernel_is_a_usage_error(source):
    with pytest.raises(difftest.UsageError, match="Did you mean absolute"):
        difftest.check(Extension(source).absolut, like=torch.ops.aten.abs.default)


@pytest.mark.slow
def test_a_cached_build_needs_no_compiler(source, monkeypatch):
    library = Extension(source).compile("cpu")
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    again = Extension(source)
    again.available(CPU)
    assert again.compile("cpu") == library


@pytest.mark.slow
def test_a_compiler_error_reaches_the_user(source):
    source.write_text("int answer() {\n  return fourty_two;\n}\n")
    with pytest.raises(difftest.UsageError, match=r"signs.cpp:2:\d+: error: .*fourty_two") as caught:
        difftest.check(Extension(source).answer, like=torch.ops.aten.abs.default)
    assert "Traceback" not in str(caught.value)
    assert "-isystem" not in str(caught.value)


def test_the_key_follows_headers_flags_and_torch(source, tmp_path, monkeypatch):
    names = [recipe(source).name, recipe(source, extra_cflags=("-O3",)).name]
    copy = shutil.copytree(tmp_path, tmp_path / "copy") / source.name
    assert recipe(copy).name == names[0]
    source.with_name("method.h").write_text("// edited\n")
    names.append(recipe(source).name)
    for architecture in ("8.0", "9.0"):
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", architecture)
        names.append(recipe(source, cuda=True).name)
    monkeypatch.setattr(torch, "__version__", "9.9.9")
    names.append(recipe(source).name)
    assert len(set(names)) == len(names)


def test_the_key_follows_an_object_file_that_is_linked_in(source, tmp_path):
    names = set()
    for content in (b"old", b"new"):
        (tmp_path / "helper.o").write_bytes(content)
        names.add(recipe(source, extra_ldflags=(str(tmp_path / "helper.o"),)).name)
    assert len(names) == 2


def test_headers_are_followed_through_include_paths(source, tmp_path):
    (tmp_path / "include").mkdir()
    header = source.with_name("method.h").rename(tmp_path / "include" / "method.h")
    assert header in recipe(source, extra_include_paths=(str(header.parent),)).files
    assert header in recipe(source, extra_cflags=(f"-I{header.parent}",)).files


@pytest.fixture
def compiles(monkeypatch, cold):
    """The folders in which a stand-in for the compiler ran."""
    folders = []

    def compile(recipe, folder):
        folders.append(folder)
        threading.Event().wait(0.2)
        Path(folder, f"{recipe.name}.so").write_text("built")

    monkeypatch.setattr(building, "_compile", compile)
    monkeypatch.setattr(toolchain, "require", lambda cuda: None)
    return folders


def test_concurrent_builders_compile_once(source, compiles):
    with ThreadPoolExecutor(4) as pool:
        built = list(pool.map(lambda _: building.build(recipe(source)).read_text(), range(4)))
    assert (built, len(compiles)) == (["built"] * 4, 1)


def test_a_killed_builder_leaves_nothing_in_the_way(source, compiles):
    wanted = recipe(source)
    abandoned, lock = wanted.library.with_name(f"{wanted.name}-killed"), wanted.library.with_suffix(".lock")
    abandoned.mkdir(parents=True)
    (abandoned / "lock").touch()
    hold = f"import fcntl, sys; f = open({str(lock)!r}, 'w'); fcntl.flock(f, fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with lock.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder.kill()
    assert building.build(wanted).read_text() == "built"
    assert not abandoned.exists()


def test_missing_tools_say_what_to_install(source, cold, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", sys.executable)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    with pytest.raises(difftest.UsageError, match=r"Install (the CUDA toolkit|a CUDA build of torch)"):
        Extension(source.rename(source.with_suffix(".cu"))).available(torch.device("cuda"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(difftest.UsageError, match=r"no-such-compiler.*Install g\+\+"):
        Extension(source.with_suffix(".cu"), host=True).prepare(CPU)


def test_the_toolkit_is_found_behind_a_wrapper(tmp_path, monkeypatch):
    real, wrapper = tmp_path / "toolkit" / "bin" / "nvcc", tmp_path / "wrappers" / "nvcc"
    for path, line in ((real, f"echo '#$ _HERE_={real.parent}' >&2"), (wrapper, f'exec {real} "$@"')):
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    assert toolchain.cuda_home() == tmp_path / "toolkit"


def test_cuda_sources_run_on_the_host_only_when_they_say_so(source):
    with pytest.raises(difftest.UsageError, match="host=True"):
        Extension(source.rename(source.with_suffix(".cu"))).prepare(CPU)


def test_a_missing_source_is_named(source):
    with pytest.raises(difftest.UsageError, match=r"Did you mean .*signs\.cpp"):
        Extension(source.with_name("sign.cpp"))


def test_an_operator_is_not_registered_twice(source):
    source.write_text('TORCH_LIBRARY(registered_twice, m) { m.def("op(Tensor x) -> Tensor"); }')
    library = torch.library.Library("registered_twice", "DEF")
    library.define("op(Tensor x) -> Tensor")
    with pytest.raises(difftest.UsageError, match="registered_twice::op, which this process already has"):
        Extension(source).prepare(CPU)
