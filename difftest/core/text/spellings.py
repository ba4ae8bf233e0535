"""Operators and dtypes as people spell them. It needs no torch, so the command line can use it at once."""

import re
from collections.abc import Iterable

_DTYPES = {
    "float16": ("half", "fp16", "f16"),
    "bfloat16": ("bf16", "bfloat"),
    "float32": ("float", "single", "fp32", "f32"),
    "float64": ("double", "fp64", "f64"),
    "int8": ("i8",),
    "uint8": ("u8", "byte"),
    "int16": ("short", "i16"),
    "int32": ("int", "i32"),
    "int64": ("long", "i64"),
    "bool": ("boolean",),
    "complex32": ("chalf", "c32"),
    "complex64": ("cfloat", "c64"),
    "complex128": ("cdouble", "c128"),
    "float8_e4m3fn": ("e4m3", "e4m3fn", "fp8_e4m3", "fp8_e4m3fn", "float8_e4m3"),
    "float8_e5m2": ("e5m2", "fp8_e5m2"),
}
_DTYPE_OF = {alias: name for name, aliases in _DTYPES.items() for alias in aliases}
# A function or method of torch's Python API. For `special`, `linalg` and `fft`, that word starts the ATen name.
_PUBLIC = re.compile(
    r"(?:(?:torch\.)?(?P<family>special|linalg|fft)|(?:torch\.)?(?:nn\.functional|nn|functional|Tensor)|torch|F)"
    r"\.(?P<name>.+)",
    re.IGNORECASE,
)
_ATEN_NAME = {"logsigmoid": "log_sigmoid", "grid_sample": "grid_sampler"}


def split(texts: Iterable[str]) -> list[str]:
    """`["a, b", " c"]` is `["a", "b", "c"]`. A text that holds no name stays, so that it is refused as unknown."""
    return [name for text in texts for name in text.replace(",", " ").split() or [text]]


def words(given: str | Iterable[str]) -> list[str]:
    """Normalises names that are written in lower case with hyphens, such as layouts."""
    texts = [given] if isinstance(given, str) else map(str, given)
    return [name.lower().replace("_", "-") for name in split(texts)]


def dtype(text: str) -> str:
    """`float16` for `fp16`, `Half` and `torch.float16`."""
    name = text.strip().lower().removeprefix("torch.")
    return _DTYPE_OF.get(name, name)


def operator(text: str) -> str:
    """`aten.neg` for `aten::neg`, `torch.ops.aten.neg`, `torch.neg` and `Tensor.neg`. Letter case and globs stay."""
    name = text.strip().removesuffix("()").replace("::", ".")
    if name.lower().startswith("torch.ops."):
        return name[len("torch.ops.") :]
    if not (match := _PUBLIC.fullmatch(name)):
        return name
    family = f"{match['family'].lower()}_" if match["family"] else ""
    return f"aten.{family}{_ATEN_NAME.get(match['name'].lower(), match['name'])}"
