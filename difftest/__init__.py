"""Property-based differential testing for PyTorch operators.

The names in `__all__`, and those in the `__all__` of `difftest.strategies` and `difftest.backends`, are
the public API. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from difftest.core.version import VERSION

if TYPE_CHECKING:
    from difftest import backends, strategies
    from difftest.api import check, compare
    from difftest.core.errors import Mismatch, NothingJudged, UsageError
    from difftest.core.verdict import Verdict
    from difftest.corpus.recorder.recorder import record
    from difftest.engine.check.summary import CheckSummary

__version__ = VERSION
__all__ = [
    "CheckSummary",
    "Mismatch",
    "NothingJudged",
    "UsageError",
    "Verdict",
    "backends",
    "check",
    "compare",
    "record",
    "strategies",
]

# Loaded on first use: `difftest --help` and the pytest plugin must not pay for importing torch.
_HOMES = {
    "CheckSummary": "engine.check.summary",
    "Mismatch": "core.errors",
    "NothingJudged": "core.errors",
    "UsageError": "core.errors",
    "Verdict": "core.verdict",
    "check": "api",
    "compare": "api",
    "record": "corpus.recorder.recorder",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"difftest.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"difftest.{name}")
    raise AttributeError(f"module 'difftest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
