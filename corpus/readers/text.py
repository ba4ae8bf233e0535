"""From a file to its text, however it was encoded."""

import gzip
import io
import json
import logging
import re
import zlib
from pathlib import Path

from difftest.core.errors import UsageError
from difftest.corpus import limits

_log = logging.getLogger(__name__)
_ASIDE = re.compile(r"^(```\w* *|//.*)$", re.MULTILINE)  # the fence around a pasted file, or a comment


def stem(path: Path) -> str:
    """The model's name, for a file that gives none."""
    return Path(path.name.removesuffix(".gz")).stem


def too_large(path: Path) -> UsageError:
    return UsageError(f"{path}: holds more than the limit of {limits.FILE_BYTES // 2**20} MiB. Split it.")


def contents(path: Path) -> bytes:
    """A file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
        if len(data) <= limits.FILE_BYTES and data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > limits.FILE_BYTES:
        raise too_large(path)
    return data


def decode(path: Path, data: bytes) -> str:
    """Text without a byte-order mark, whose lines end in a line feed and keep their numbers."""
    # The first encoding is whichever UTF the bytes show. Excel saves a plain "CSV" in the second.
    for encoding in (json.detect_encoding(data), "cp1252"):
        try:
            text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
        except UnicodeDecodeError:
            _log.debug("%s is not in %s", path, encoding, exc_info=True)
            continue
        if "\0" not in text:
            return _ASIDE.sub("", text)
    advice = "Unpack it, or save it as CSV if it is a workbook" if data[:2] == b"PK" else "Save it as UTF-8"
    raise UsageError(f"{path}: is not a text file. {advice}.")
