"""A module taken apart into classes, attributes and tensors, from which a reproducer or a replay builds it again.

A module does not remember its constructor's arguments, so the constructor is never called.
"""

import base64
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from difftest.core.runtime import tensors
from difftest.core.runtime.forms import TensorType
from difftest.core.text import literals
from difftest.core.user_code import loading

# What `Module.__init__` makes for its own use.
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"training"}
_MOST_LITERAL = 64  # elements of a tensor; more are written packed
_CONTAINERS = {"tuple": tuple, "list": list, "set": set}


def assemble(parts: Mapping[str, Any], shared: Mapping[str, str]) -> Any:
    """A module from its parts by their dotted names. `shared` names the parts that are another one again."""
    made: dict[str, Any] = {}
    for path, part in parts.items():
        if isinstance(part, type) and issubclass(part, torch.nn.Module):
            part = part.__new__(part)
            torch.nn.Module.__init__(part)
        made[path] = made[shared[path]] if path in shared else part
        if path:
            owner, _, name = path.rpartition(".")
            torch.nn.Module.__setattr__(made[owner], name, made[path])
    return made[""]


def take_apart(module: torch.nn.Module, blank: Collection[str]) -> dict[str, Any]:
    """JSON for `assemble`'s arguments, without the values of the `blank` tensors. Raises `NotImportable`."""
    parts: dict[str, Any] = {}
    shared: dict[str, str] = {}
    first: dict[int, str] = {}

    def is_new(path: str, part: object) -> bool:
        if first.setdefault(id(part), path) != path:
            parts[path], shared[path] = None, first[id(part)]
        return path not in shared

    def walk(path: str, owner: torch.nn.Module) -> None:
        parts[path], prefix, held = _encode(type(owner)), f"{path}." if path else "", vars(owner)
        if any(held[name] for name in _BOOKKEEPING if name.endswith("_hooks")):
            raise loading.NotImportable(f"{type(owner).__name__} has hooks, which cannot be written out")
        parts.update({prefix + name: _encode(value) for name, value in held.items() if name not in _BOOKKEEPING})
        for table, kind in (("_parameters", "Parameter"), ("_buffers", "Buffer"), ("_modules", "")):
            for name, part in held[table].items():
                if part is None:
                    parts[prefix + name] = None
                elif is_new(prefix + name, part) and kind:
                    parts[prefix + name] = _tensor(part, prefix + name in blank) | {"as": kind}
                elif prefix + name not in shared:
                    walk(prefix + name, part)

    walk("", module)
    return {"parts": parts, "shared": shared}


def _encode(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _tensor(value, blank=False)
    if type(value) is dict:
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, torch.Size) or type(value) in _CONTAINERS.values():
        kind = "tuple" if isinstance(value, torch.Size) else type(value).__name__
        return {"container": kind, "items": list(map(_encode, value))}
    if isinstance(value, torch.device):
        return {"place": str(value)}
    if literals.is_literal(value) and type(value).__module__ in ("builtins", "torch"):
        return literals.to_json(value)
    if not callable(value):
        raise loading.NotImportable(f"the module holds a {type(value).__name__}, which cannot be written out")
    own = getattr(value, "__name__", "")
    name = f"torch.nn.{own}" if getattr(torch.nn, own, None) is value else loading.name_in_torch(value)
    location = loading.Location("", name.removeprefix("torch."), "torch") if name else loading.Location.of(value)
    return {"location": location.to_json()}


def _tensor(tensor: torch.Tensor, blank: bool) -> dict[str, Any]:
    if not TensorType.of(tensor).is_readable or tensor.layout is not torch.strided or tensor.is_quantized:
        raise loading.NotImportable(f"the module holds {TensorType.of(tensor)}, which cannot be written out")
    data = "" if blank else base64.b64encode(zlib.compress(tensors.to_bytes(tensor.cpu()))).decode()
    described = {"sizes": list(tensor.shape), "dtype": literals.to_json(tensor.dtype), "on": str(tensor.device)}
    return described | {"data": data}


def _values(data: Mapping[str, Any]) -> torch.Tensor:
    dtype = literals.from_json(data["dtype"])
    if not data["data"]:
        return torch.zeros(data["sizes"], dtype=dtype)
    return tensors.from_bytes(zlib.decompress(base64.b64decode(data["data"])), dtype, data["sizes"])


def load(stored: Mapping[str, Any]) -> torch.nn.Module:
    """The module that `take_apart` was given."""

    def decode(data: Any) -> Any:
        match data:
            case {"dict": items}:
                return {decode(key): decode(item) for key, item in items}
            case {"container": kind, "items": items}:
                return _CONTAINERS[kind](map(decode, items))
            case {"place": device}:
                return torch.device(device)
            case {"location": location}:
                return loading.Location(**location).load()
            case {"sizes": _, "as": "Parameter"}:
                return torch.nn.Parameter(_values(data).to(data["on"]), requires_grad=False)
            case {"sizes": _, "as": "Buffer"}:
                return torch.nn.Buffer(_values(data).to(data["on"]))
            case {"sizes": _}:
                return _values(data).to(data["on"])
        return literals.from_json(data)

    module: torch.nn.Module = assemble({path: decode(part) for path, part in stored["parts"].items()}, stored["shared"])
    return module


def text(stored: Mapping[str, Any], need: Callable[[list[str]], None]) -> str:
    """A call of `assemble` that gives the module. `need` is given the statements that must come before it."""

    def write(data: Any) -> str:
        match data:
            case {"dict": items}:
                return "{" + ", ".join(f"{write(key)}: {write(item)}" for key, item in items) + "}"
            case {"container": "tuple", "items": items}:
                return literals.as_tuple(list(map(write, items)))
            case {"container": kind, "items": items}:
                listed = f"[{', '.join(map(write, items))}]"
                return listed if kind == "list" else f"set({listed})"
            case {"place": device}:
                return f"torch.device({device!r})"
            case {"location": {"module": "torch", "name": name}}:
                return f"torch.{name}"
            case {"location": location}:
                lines, name = loading.Location(**location).script()
                need(lines)
                return name
            case {"sizes": _, "as": "Parameter"}:
                return f"torch.nn.Parameter({_tensor_text(data, need)}, False)"
            case {"sizes": _, "as": "Buffer"}:
                return f"torch.nn.Buffer({_tensor_text(data, need)})"
            case {"sizes": _}:
                return _tensor_text(data, need)
            case {"float": number}:
                return f"float({number!r})"
        return literals.to_python(literals.from_json(data))

    rows = [f"    {path!r}: {write(part)},\n" for path, part in stored["parts"].items()]
    return f"assemble({{\n{''.join(rows)}}}, {stored['shared']!r})"


def _tensor_text(data: Mapping[str, Any], need: Callable[[list[str]], None]) -> str:
    values, moved = _values(data), "" if data["on"] == "cpu" else f".to({data['on']!r})"
    if not (data["data"] and values.numel()):
        return f"torch.zeros({data['sizes']}, dtype={values.dtype}){moved}"
    if values.numel() <= _MOST_LITERAL and values.double().isfinite().all():
        return f"torch.tensor({values.tolist()}, dtype={values.dtype}){moved}"
    need(["import base64", "import zlib"])
    raw = f"bytearray(zlib.decompress(base64.b64decode({data['data']!r})))"
    return f"torch.frombuffer({raw}, dtype={values.dtype}).view({data['sizes']}){moved}"
