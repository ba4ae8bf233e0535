"""From the options of `difftest run` to the fields of `Settings`. It needs no torch, so mistakes show at once."""

import re
from collections.abc import Mapping
from typing import Any

from difftest.core import amounts
from difftest.core.errors import UsageError

_LEAST_MEMORY = 512 << 20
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
SCOPED = ("precision", "slack", "values")
KINDS: dict[str, type] = {
    **dict.fromkeys((*_LISTS, *SCOPED), list),
    **dict.fromkeys(("device", "time", "timeout", "memory", "oracle", "baseline", "scheduler", "shard"), str),
    **dict.fromkeys(("cases", "seed", "min-calls", "max-calls", "jobs"), int),
    **dict.fromkeys(("rtol", "atol"), float),
    **dict.fromkeys(("full-size", "strict", "no-known", "exit-zero"), bool),
}


def combine(defaults: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """What was typed replaces a default, and also one that it would conflict with."""
    replaced = {name for pair in (("known", "no-known"), ("time", "cases")) if typed.keys() & pair for name in pair}
    return {name: value for name, value in defaults.items() if name not in replaced} | dict(typed)


def settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Only the fields that these options set."""
    get = options.get
    if get("known") and get("no-known"):
        raise UsageError("give --known or --no-known, not both")
    if get("max-calls", 1) > 1 and get("full-size"):
        raise UsageError("--full-size replays single records, so it takes no --max-calls")
    for name in ("cases", "jobs", "min-calls", "max-calls"):
        if get(name, 1) < 1:
            raise UsageError(f"--{name} must be 1 or more")
    if get("min-calls", 1) > get("max-calls", 1):
        raise UsageError(f"--min-calls {get('min-calls')} needs a --max-calls of {get('min-calls')} or more")
    leeway = {name: _scoped(get(name, ()), join=name == "values") for name in SCOPED}
    leeway |= {"strict": get("strict") or None} | {name: get(name) for name in ("rtol", "atol", "oracle")}
    fields: dict[str, Any] = {field: tuple(options[name]) for name, field in _LISTS.items() if get(name)} | {
        **{name: get(name) for name in ("device", "cases", "seed", "jobs", "baseline", "scheduler")},
        **{name: amounts.seconds(f"--{name}", options[name]) for name in ("time", "timeout") if name in options},
        "memory": amounts.size("--memory", options["memory"]) if "memory" in options else None,
        "min_calls": get("min-calls"),
        "max_calls": get("max-calls"),
        "shard": _shard(get("shard")),
        "full_size": get("full-size") or None,
        "leeway": _set(leeway) or None,
    }
    if (fields["memory"] or _LEAST_MEMORY) < _LEAST_MEMORY:
        raise UsageError("--memory must be 512M or more: torch alone needs most of that")
    return _set(fields) | ({"known": ()} if get("no-known") else {})


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)) or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard {text!r} is not I/N. Shards count from zero: 0/4 to 3/4.")
    return int(match[1]), int(match[2])


def _scoped(items: list[str], join: bool) -> Any:
    """`["2", "gradients=4"]` is `{"all": "2", "gradients": "4"}`."""
    found: dict[str, str] = {}
    for item in items:
        scope, _, value = item.rpartition("=")
        scope = scope or "all"
        found[scope] = f"{found[scope]},{value}" if join and scope in found else value
    return found or None


def _set(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
