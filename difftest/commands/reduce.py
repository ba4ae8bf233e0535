"""`difftest reduce`: `difftest.compare` for a model that a file defines."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from difftest.core import dtypes
from difftest.core.errors import UsageError, first_line
from difftest.core.tolerances import Tolerances
from difftest.core.user_code import loading
from difftest.engine.check import search as checking
from difftest.engine.check import subjects
from difftest.engine.check.conventions import Conventions
from difftest.engine.model.clock import Clock
from difftest.engine.workers import devices
from difftest.strategies import public

_FORM = "(model, args) or (model, args, kwargs), or a function of no arguments that returns one"


def reduce(
    name: str,
    backend: str,
    device: str | None,
    autocast: str | None,
    no_grad: bool,
    isolate: bool,
    tolerances: Mapping[str, Any],
    imports: Sequence[str],
    seconds: float | None,
    out: Path | None,
    console: Console,
) -> int:
    imports = loading.import_modules(imports)
    model, args, kwargs = _call(name)
    clock = Clock(seconds, model)
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(not no_grad))
        if autocast:
            if (dtype := dtypes.parse(autocast)) not in (torch.float16, torch.bfloat16):
                raise UsageError(f"--autocast takes float16 or bfloat16, not {autocast}")
            found = (value.device for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor))
            where = devices.parse(device) if device else next(found, torch.device("cpu"))
            stack.enter_context(torch.autocast(where.type, dtype))
        subject = subjects.Subject.of(model, None, backend, (), gradients=True).as_called_here()
        calling, scope = Conventions(subject, (), ()), public.scope(gradients=True)
        search = checking.Search(subject, calling, scope, Tolerances.of(**tolerances), device, 0, isolate, out, imports)
        verdict = search.of_call(args, kwargs, clock)
    console.print(str(verdict), markup=False, emoji=False, soft_wrap=True)
    return {"pass": 0, "fail": 1, "invalid": 2}.get(verdict.status, 3)


def _call(name: str) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
    given = loading.Location.parse(name).load()
    if callable(given) and not isinstance(given, torch.nn.Module):
        try:
            given = given()
        except Exception as error:
            raise UsageError(f"{name}() raised {first_line(error)}. It must be {_FORM}.") from error
    match given:
        case (model, Mapping() as kwargs) if callable(model):
            return model, (), kwargs
        case (model, args, *rest) if callable(model) and len(rest) < 2 and all(isinstance(r, Mapping) for r in rest):
            args = args if isinstance(args, tuple | list) else (args,)
            return model, args, rest[0] if rest else {}
    raise UsageError(f"{name} gives a {type(given).__name__}. It must be {_FORM}.")
