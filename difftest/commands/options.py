"""Turns the options of `difftest run` into fields of `Settings`. It needs no torch, so mistakes show at once."""

import math
import re
from collections.abc import Mapping
from typing import Any

from difftest.core.errors import UsageError
from difftest.core.text import amounts, spellings

_LEAST_MEMORY = 512 << 20
# The options that may be given many times, and their fields.
_LISTS = {
    "backend": "backends",
    "op": "ops",
    "exclude-op": "excluded_ops",
    "model": "models",
    "dtype": "dtypes",
    "layout": "layouts",
    "corpus": "corpus",
    "import": "imports",
    "known": "known",
}
_AS_GIVEN = ("device", "cases", "seed", "jobs", "baseline", "scheduler", "min-calls", "max-calls", "full-size")
SCOPED = ("precision", "slack", "values")
KINDS: dict[str, type] = {
    **dict.fromkeys((*_LISTS, *SCOPED), list),
    **dict.fromkeys(("device", "time", "timeout", "memory", "oracle", "baseline", "scheduler", "shard"), str),
    **dict.fromkeys(("cases", "seed", "min-calls", "max-calls", "jobs"), int),
    **dict.fromkeys(("rtol", "atol"), float),
    **dict.fromkeys(("full-size", "strict", "validation", "no-known", "exit-zero"), bool),
}


def typed(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user typed, by their names without the dashes."""
    named = {name.replace("_", "-"): value for name, value in parameters.items()} | {"import": parameters["imports"]}
    return {name: named[name] for name in KINDS if named[name] is not False and named[name] not in (None, (), [])}


def combine(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What was typed replaces a default, and also one that it would conflict with."""
    replaced = {name for pair in (("known", "no-known"), ("time", "cases")) if given.keys() & pair for name in pair}
    return {name: value for name, value in defaults.items() if name not in replaced} | dict(given)


def settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Settings` that these options set."""
    get = options.get
    if get("known") and get("no-known"):
        raise UsageError("give --known or --no-known, not both")
    if get("max-calls", 1) > 1 and get("full-size"):
        raise UsageError("--full-size replays single records, so it takes no --max-calls")
    for name in ("cases", "jobs", "min-calls", "max-calls"):
        if get(name, 1) < 1:
            raise UsageError(f"--{name} must be 1 or more")
    single_by_default = get("cases") or get("op") or get("full-size")
    if get("min-calls", 1) > get("max-calls", 1 if single_by_default else math.inf):
        raise UsageError(f"--min-calls {get('min-calls')} needs a --max-calls of {get('min-calls')} or more")
    for name in ("rtol", "atol"):
        if not 0 <= get(name, 0) < math.inf:
            raise UsageError(f"rtol and atol must be zero or more, and finite, not --{name} {get(name)}")
    fields: dict[str, Any] = {field: _items(name, options[name]) for name, field in _LISTS.items() if get(name)}
    fields |= {name.replace("-", "_"): options[name] for name in _AS_GIVEN if name in options}
    fields |= {name: amounts.seconds(f"--{name}", options[name]) for name in ("time", "timeout") if name in options}
    if "memory" in options:
        fields["memory"] = amounts.size("--memory", options["memory"])
        if 0 < fields["memory"] < _LEAST_MEMORY:
            raise UsageError("--memory must be 512M or more: torch alone needs most of that")
    if "shard" in options:
        fields["shard"] = _shard(options["shard"])
    if get("no-known"):
        fields["known"] = ()
    return fields | ({"tolerances": given} if (given := tolerances(options)) else {})


def tolerances(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Tolerances.of` that these options set."""
    found: dict[str, Any] = {
        name: _scoped(options[name], join=name == "values") for name in SCOPED if options.get(name)
    }
    found |= {"strict": True} if options.get("strict") else {}
    if options.get("validation"):
        found["strict"] = "strides,zeros,reruns,validation" if options.get("strict") else "validation"
    return found | {name: options[name] for name in ("rtol", "atol", "oracle") if name in options}


def _items(name: str, given: list[str]) -> tuple[str, ...]:
    """Names get one spelling, so that shards and resumed runs agree however theirs were typed."""
    if name in ("op", "exclude-op"):
        return tuple(map(spellings.operator, spellings.split(given)))
    if name == "dtype":
        return tuple(dict.fromkeys(map(spellings.dtype, spellings.split(given))))
    return tuple(spellings.words(given) if name == "layout" else given)


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)) or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard {text!r} is not I/N. Shards count from zero: 0/4 to 3/4.")
    return int(match[1]), int(match[2])


def _scoped(items: list[str], join: bool) -> dict[str, str]:
    """`["2", "gradients=4"]` is `{"all": "2", "gradients": "4"}`."""
    found: dict[str, str] = {}
    for item in items:
        # `fp16=2,bf16=4` is two items. `fp16,bf16=2` and `fp16=finite,no-subnormals` are one each.
        for part in re.split(r",(?=[^,]*=)", item) if item.count("=") > 1 else [item]:
            scopes, _, value = part.rpartition("=")
            for scope in map(spellings.dtype, spellings.split([scopes or "all"])):
                found[scope] = f"{found[scope]},{value.strip()}" if join and scope in found else value.strip()
    return found
