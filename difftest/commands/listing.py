"""`difftest corpus`, `difftest ops` and `difftest backends`."""

import warnings
from collections.abc import Sequence

import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text

from difftest import corpus as corpora
from difftest.backends import registry
from difftest.core import dtypes
from difftest.core.errors import UsageError, first_line
from difftest.core.user_code import loading
from difftest.engine.workers import devices
from difftest.report import corpus as corpus_view
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope


def corpus(paths: Sequence[str], models: Sequence[str], console: Console) -> None:
    corpus_view.show(corpora.load(paths).of_models(models), console)


def ops(globs: Sequence[str], paths: Sequence[str], imports: Sequence[str], console: Console) -> None:
    loading.import_modules(imports)
    records = corpora.load(paths)
    names = catalogue.select(catalogue.names(records), globs, ())
    table = Table("operator", "models", "dtypes", box=None, pad_edge=False)
    table.columns[0].no_wrap, table.columns[1].justify = True, "right"
    with warnings.catch_warnings(action="ignore"):
        for op in names:
            taken = catalogue.generator(op, records, Scope()).dtypes()
            table.add_row(Text(op), str(len(records.models_of(op)) or ""), " ".join(map(dtypes.name, taken)))
    console.print(table)
    console.print(f"\n{len(names)} operators")


def backends(device_name: str, console: Console) -> None:
    device = devices.parse(device_name)
    table = Table("backend", f"on {device}", box=None, pad_edge=False)
    for name in registry.names():
        try:
            backend = registry.load(name)
            backend.available(device)
        except Exception as error:  # one package's broken backend must not hide the others
            why = str(error) if isinstance(error, UsageError) else first_line(error)
            table.add_row(Text(name), Text(why, "yellow"))
        else:
            table.add_row(Text(name), Text(devices.versions(device, backend.packages)))
    console.print(table)
    compilers = ", ".join([*registry.compile_modes(), *torch.compiler.list_backends()])
    forms = Table("also", "", box=None, pad_edge=False)
    forms.add_row("compiled:NAME", Text(f"a mode or a backend of torch.compile: {compilers}"))
    forms.add_row("export:as-exported", "the exported program without its decompositions, gradients included")
    forms.add_row("onnx:PROVIDER", "an execution provider of ONNX Runtime")
    forms.add_row("megengine:MODE", "under jit.trace: trace or symbolic")
    forms.add_row("python:PATH", "eager in another interpreter; python:PATH:compiled, python:PATH:onnx and so on")
    forms.add_row("FILE.py:NAME", "a backend of your own, or a dict of kernels")
    forms.add_row("FILE.onnx", "an ONNX model")
    console.print()
    console.print(forms)
