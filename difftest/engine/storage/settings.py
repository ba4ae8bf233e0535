"""A campaign's settings."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.engine.storage.files import convert_field

# A report may lack these, and then has their defaults.
_OPTIONAL = {"min_calls", "max_calls", "baseline", "scheduler"}


@dataclass(frozen=True)
class Settings:
    """What `run` or the pytest suite asks for. It is plain data, to be sent to workers and stored in the report."""

    backends: tuple[str, ...] = ("compiled", "onnx")
    ops: tuple[str, ...] = ()
    excluded_ops: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    corpus: tuple[str, ...] = ()
    device: str = "cpu"
    imports: tuple[str, ...] = ()
    time: float | None = None
    cases: int | None = None
    seed: int = 0
    min_calls: int = 1
    max_calls: int | None = 1  # None leaves it to each backend
    timeout: float = 30.0
    memory: int = 0  # bytes for one worker; 0 shares out the machine's
    jobs: int = 1
    full_size: bool = False
    shard: tuple[int, int] = (0, 1)
    known: tuple[str, ...] | None = None  # folders; None for the shipped findings
    baseline: str = ""  # an earlier report
    scheduler: str = ""  # the address of a Dask scheduler
    tolerances: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the arguments of `Tolerances.of`

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        fields["leeway"] = fields.pop("tolerances")  # its name in the stored format
        return fields

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Settings":
        if wrong := (data.keys() ^ cls().to_json().keys()) - _OPTIONAL:
            raise ValueError(f"the setting {min(wrong)!r} is {'unknown' if min(wrong) in data else 'missing'}")
        return convert_field({**data, "tolerances": data["leeway"]}, cls, "settings")
