"""`finding.json`: a finding with its exact case and values."""

import dataclasses
import io
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from difftest.backends import extension
from difftest.core import dtypes, literals, loading, tensors
from difftest.core.case import (
    ARITHMETIC,
    Call,
    Case,
    Dimension,
    Formula,
    Function,
    Input,
    InputRef,
    ResultRef,
    ScalarRef,
    SizeRef,
    Step,
)
from difftest.core.errors import UsageError, first_line
from difftest.core.finding import Finding, Sample
from difftest.core.triggers import Trigger
from difftest.core.verdict import Accuracy, Evidence, Verdict
from difftest.engine import shapes
from difftest.report import issue

FORMAT_VERSION = 1
FILE = "finding.json"
_MOST_INLINE_BYTES = 1024
_PLAIN = (
    *("id", "backend", "stem", "elements", "setup", "environment", "blame", "reduced", "confirmed", "flaky"),
    *("caveat", "link", "seconds_to_find", "hits", "models", "duplicates"),
)
_SHAPE = {
    **dict.fromkeys(("id", "backend", "stem", "blame", "caveat", "link", "kind", "message", "cause?", "site?"), str),
    **dict.fromkeys(("elements", "hits", "seed"), int),
    **dict.fromkeys(("reduced", "confirmed", "flaky", "users_data"), bool),
    **dict.fromkeys(("setup", "environment", "evidence"), dict),
    **{name: [str] for name in ("ops", "duplicates", "notes", "batch", "files", "also?")},
    "seconds_to_find": shapes.NUMBER,
    "models": (None, int),
    "triggers": (None, [[str, str, [(str, bool, int, float)]]]),
    "features": {"dtype": str, str: (str, bool, int, float)},
    "case": (None, {"calls": [dict], "steps": [dict], "dimensions?": [[int, int, str]]}),
    "values": [{"dtype": str, "sizes": [int]}],
}
_REFERENCES = {"input": InputRef, "scalar": ScalarRef, "size": SizeRef, "result": ResultRef}


def encode(finding: Finding) -> dict[str, bytes]:
    """`finding.json`, and the files of values too large for it."""
    files: dict[str, bytes] = {}
    verdict = finding.verdict
    data = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(finding, name) for name in _PLAIN},
        "ops": finding.ops,
        "kind": verdict.kind,
        "message": verdict.message,
        "triggers": None if finding.triggers is None else [dataclasses.astuple(one) for one in finding.triggers],
        "features": finding.features,
        "evidence": {key: literals.to_json(value) for key, value in dataclasses.asdict(verdict.evidence).items()},
        "accuracy": literals.to_json([dataclasses.astuple(row) for row in verdict.accuracy]),
        "notes": verdict.notes,
        "batch": finding.batch,
        "also": finding.also,
        "cause": finding.cause,
        "site": finding.site,
        "files": sorted(finding.files),
        "case": _encode_case(finding.case),
        "values": [_encode_values(index, value, files) for index, value in enumerate(finding.sample.values)],
        "seed": finding.sample.seed,
        "users_data": finding.sample.users,
    }
    return files | {FILE: dump(data)}


def dump(data: dict[str, Any]) -> bytes:
    # A key to a line keeps diffs of known findings readable.
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in data.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _encode_case(case: Case | None) -> dict[str, Any] | None:
    def reference(value: Any) -> Any:
        if isinstance(value, Formula):
            return {"formula": literals.to_json((value.sign, value.left, value.right), reference)}
        for key, kind in _REFERENCES.items():
            if isinstance(value, kind):
                return {key: dataclasses.astuple(value)}  # type: ignore[call-overload]
        raise loading.NotImportable(f"an argument is a {type(value).__name__}")

    def call(one: Call) -> dict[str, Any]:
        kwargs = {name: literals.to_json(value, reference) for name, value in one.kwargs}
        return {
            "target": encode_target(one.target),
            "args": literals.to_json(one.args, reference),
            "kwargs": kwargs,
        }

    def step(one: Step) -> dict[str, Any]:
        inputs = [{f.name: getattr(item, f.name) for f in dataclasses.fields(item)} for item in one.inputs]
        return {
            "inputs": [item | {"dtype": dtypes.name(item["dtype"])} for item in inputs],
            "scalars": literals.to_json(one.scalars),
        }

    if case is None:
        return None
    try:
        return {
            "calls": [call(one) for one in case.calls],
            "steps": [step(one) for one in case.steps],
            "outputs": literals.to_json(case.outputs, reference),
        } | ({"dimensions": [dataclasses.astuple(one) for one in case.dimensions]} if case.dimensions else {})
    except loading.NotImportable:
        return None


def encode_target(target: Any) -> Any:
    """An operator's name, or where a function lives. Raises `NotImportable`."""
    function = target.callable if isinstance(target, Function) else target
    if isinstance(function, str):
        return function
    if isinstance(function, loading.Built):
        return function.to_json()
    lines, name = loading.script_for(function)
    return dataclasses.asdict(loading.Location.of(function)) if lines else {"torch": name}


def decode_callable(data: Any) -> Any:
    if "extension" in data:
        return extension.Kernel.from_json(data)
    return (
        loading.Location("", data["torch"].removeprefix("torch."), "torch").load()
        if "torch" in data
        else loading.Location(**data).load()
    )


def _encode_values(index: int, value: torch.Tensor, files: dict[str, bytes]) -> dict[str, Any]:
    raw = tensors.to_bytes(value)
    head = {"dtype": dtypes.name(value.dtype), "sizes": list(value.shape)}
    if len(raw) <= _MOST_INLINE_BYTES:
        return head | {"bytes": raw.hex()}
    stream = io.BytesIO()
    np.save(stream, np.frombuffer(raw, np.uint8))
    # Named for what it holds, so that a rewrite that is cut short leaves the old `finding.json` its values.
    name = f"values-{index}-{zlib.crc32(stream.getvalue()):08x}.npy"
    files[name] = stream.getvalue()
    return head | {"file": name}


def load(path: Path, with_code: bool = False) -> Finding:
    """From a finding's folder or its `finding.json`. Only `with_code` imports the user's functions."""
    path = path / FILE if path.is_dir() else path
    data = shapes.read(path, FORMAT_VERSION, "a finding that difftest wrote", _SHAPE)
    try:
        return _decode(data, path.parent, with_code)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise UsageError(f"{path} is not a finding that difftest wrote: {first_line(error)}") from None


def _decode(data: dict[str, Any], folder: Path, with_code: bool) -> Finding:
    evidence = Evidence(**{key: literals.from_json(value) for key, value in data["evidence"].items()})
    accuracy = tuple(Accuracy(*row) for row in literals.from_json(data["accuracy"]))
    triggers = data["triggers"]
    values = tuple(_decode_values(one, folder) for one in data["values"])
    if Path(data["id"]).name != data["id"] or data["id"][:1] in ("", "."):
        raise ValueError(f"the id {data['id']!r} is not a folder's name")
    if data["kind"] not in issue.HEADLINES or not data["ops"]:
        raise ValueError(f"there is no kind {data['kind']!r}" if data["ops"] else "it names no operator")
    for feature, test, bounds in triggers or ():
        if not bounds or test not in ("in", "not in", *[">=", "<="] * (not isinstance(bounds[0], str))):
            raise ValueError(f"the trigger on {feature!r} cannot be {test} {bounds}")
    case = _decode_case(data["case"], with_code)
    if case and [(one.dtype, tuple(one.sizes)) for one in case.inputs] != [(v.dtype, tuple(v.shape)) for v in values]:
        raise ValueError("its values do not fit its inputs")
    return Finding(
        **{name: data[name] for name in _PLAIN},
        ops=tuple(data["ops"]),
        verdict=Verdict("fail", data["kind"], data["message"], accuracy, tuple(data["notes"]), evidence),
        features=data["features"],
        case=case,
        sample=Sample(values, data["seed"], users=data["users_data"]),
        triggers=None if triggers is None else tuple(Trigger(a, b, tuple(c)) for a, b, c in triggers),
        batch=tuple(data["batch"]),
        also=data.get("also", []),
        cause=data.get("cause", ""),
        site=data.get("site", ""),
        files={name: (folder / name).read_bytes() for name in map(_own, data["files"]) if (folder / name).exists()},
    )


def _own(name: str) -> str:
    if Path(name).is_absolute() or not Path(name).parts or ".." in Path(name).parts:
        raise ValueError(f"{name!r} is not a file in the finding's folder")
    return name


def _decode_case(data: dict[str, Any] | None, with_code: bool) -> Case | None:
    if data is None or not (with_code or all(isinstance(call["target"], str) for call in data["calls"])):
        return None

    def reference(value: dict[str, Any]) -> Any:
        ((key, fields),) = value.items()
        if key == "formula" and fields[0] in ARITHMETIC:  # the sign becomes source code
            return Formula(*literals.from_json(fields, reference))
        return _REFERENCES[key](*(None if field is None else int(field) for field in fields))

    def call(one: dict[str, Any]) -> Call:
        target = one["target"] if isinstance(one["target"], str) else Function.of(decode_callable(one["target"]))
        if not all(name.isidentifier() for name in one["kwargs"]):  # they become source code
            raise ValueError("a keyword is not a name")
        kwargs = tuple((name, literals.from_json(value, reference)) for name, value in one["kwargs"].items())
        return Call(target, literals.from_json(one["args"], reference), kwargs)

    def item(one: dict[str, Any]) -> Input:
        fields: dict[str, Any] = {key: literals.from_json(value) for key, value in one.items()}
        fields["dtype"] = dtypes.parse(one["dtype"])
        return Input(**fields)

    steps = tuple(Step(tuple(map(item, one["inputs"])), literals.from_json(one["scalars"])) for one in data["steps"])
    dimensions = tuple(Dimension(*row) for row in data.get("dimensions", ()))
    return Case(tuple(map(call, data["calls"])), steps, literals.from_json(data["outputs"], reference), dimensions)


def _decode_values(data: dict[str, Any], folder: Path) -> torch.Tensor:
    dtype = dtypes.parse(data["dtype"])
    raw = np.load(folder / _own(data["file"])).tobytes() if "file" in data else bytes.fromhex(data["bytes"])
    return tensors.from_bytes(raw, dtype, data["sizes"])


def load_all(folder: Path) -> list[Finding]:
    """Every finding in a folder of findings, or in a campaign's folder."""
    return [load(path) for path in files_in(folder)]


def files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder of findings. `difftest accept` makes one.")
    if (folder / FILE).exists():
        return [folder / FILE]
    root = folder / "findings" if (folder / "findings").is_dir() else folder
    return [path for path in sorted(root.glob(f"*/{FILE}")) if not path.parent.name.startswith(".")]
