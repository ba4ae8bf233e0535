"""From a file to its text, however it was encoded."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

from difftest.core.errors import UsageError
from difftest.corpus import limits

_MARKS = (  # UTF-32's mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ASIDE = re.compile(r"^(```\w* *|//.*)$", re.MULTILINE)  # the fence around a pasted file, or a comment


def stem(path: Path) -> str:
    """The model's name, for a file that gives none."""
    return Path(path.name.removesuffix(".gz")).stem


def too_large(path: Path) -> UsageError:
    return UsageError(f"{path}: holds more than the limit of {limits.FILE_BYTES // 2**20} MiB. Split it.")


def contents(path: Path) -> bytes:
    """A file's bytes, unpacked if it is gzipped."""
    try:
        if path.stat().st_size > limits.FILE_BYTES:
            raise too_large(path)
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)  # a pipe has no size to look at first
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > limits.FILE_BYTES:
        raise too_large(path)
    return data


def decode(path: Path, data: bytes) -> str:
    """Text without a byte-order mark, whose lines end in a line feed and keep their numbers."""
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:  # Excel's plain "CSV" is the second
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return _ASIDE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    advice = "Unpack it, or save it as CSV if it is a workbook" if data[:2] == b"PK" else "Save it as UTF-8"
    raise UsageError(f"{path}: is not a text file. {advice}.")
