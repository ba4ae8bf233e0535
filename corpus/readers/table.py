"""The table of operator name, model and arguments: as CSV, TSV, JSON Lines or Parquet."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError, first_line
from difftest.core.record import Record
from difftest.corpus import limits
from difftest.corpus.readers import arguments, fields, json_text, retired, text
from difftest.corpus.readers.fields import Unreadable, excerpt

_COLUMNS = {  # by a heading's letters, in lower case
    **dict.fromkeys(("operatorname", "operator", "opname", "op"), "op"),
    **dict.fromkeys(("usedinmodel", "model", "modelname"), "model"),
    **dict.fromkeys(("args", "arguments"), "args"),
    **dict.fromkeys(("count", "cnt"), "count"),
}
_HEADINGS = "`operator name`, `used in model` and `args`"
# pandas writes 1200 as `1200.0`, and spreadsheets as `1.2E+03`. `1.200` is refused, since it may be 1200 or 1.2.
_COUNT = re.compile(r"[1-9]([0-9]{0,17}(\.0)?|(\.[0-9]{1,17})?[eE]\+?[01]?[0-9])")
_DELIMITERS = ",\t;|"
_TITLE_LINES = 50  # how far down the header is looked for


def read_delimited(path: Path, content: str) -> Iterator[Record]:
    lines = content.split("\n")
    start, delimiter, header = _find_header(path, lines)
    with fields.at(path, start + 1):
        columns = _columns(header)
    for number, cells in _rows(path, lines, start + 1, delimiter):
        if not "".join(cells).strip() or cells[0].lstrip().startswith("#"):
            continue
        with fields.at(path, number):
            if _letters(cells[0]) == _letters(header[0]) and _is_header(cells):  # files joined end to end
                header, columns = cells, _columns(cells)
                continue
            if "".join(cells[len(header) :]).strip():
                raise Unreadable(f"{len(cells)} cells under {len(header)} headings; put the arguments in quotes")
            yield _record(path, columns, cells)


def read_json(path: Path, content: str) -> Iterator[Record]:
    """Reads JSON Lines of objects, or one JSON array of them."""
    rows: Iterator[tuple[int | str, Any]]
    array = content.lstrip().startswith("[")
    if array:
        rows = ((f"row {number}", row) for number, row in enumerate(json_text.document(path, content), 1))
    else:
        rows = ((number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip())
    for place, given in rows:
        with fields.at(path, place):
            row = given if array else json_text.line(given)
            if not isinstance(row, dict) or not _is_header(list(row)):
                raise Unreadable(f"expected an object with the keys {_HEADINGS}")
            yield _record(path, _columns(list(row)), list(row.values()))


def read_parquet(path: Path, data: bytes) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{path}: Parquet needs pyarrow: pip install 'torch-difftest[parquet]'") from None
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        names = file.schema_arrow.names
        with fields.at(path, "header"):
            if not _is_header(names):
                raise Unreadable(f"expected the columns {_HEADINGS}, not {excerpt(names)}")
            columns = _columns(names)
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        if max(unpacked, file.metadata.num_rows * limits.SHORTEST_ROW) > limits.FILE_BYTES:
            raise text.too_large(path)
        rows = (row for batch in file.iter_batches(batch_size=256) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            cells = [row[name] for name in names]
            if any(cells[index] for index in columns.values()):
                with fields.at(path, f"row {number}"):
                    yield _record(path, columns, cells)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: cannot be read as Parquet: {first_line(error)}") from None


def _letters(heading: str) -> str:
    return re.sub(r"[^a-z]", "", heading.casefold())


def _is_header(cells: Sequence[str]) -> bool:
    return {"op", "args"} <= {_COLUMNS.get(_letters(cell)) for cell in cells}


def _columns(header: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, heading in enumerate(header):
        if (column := _COLUMNS.get(_letters(heading))) and columns.setdefault(column, index) != index:
            raise Unreadable(f"the columns {header[columns[column]]!r} and {heading!r} mean the same; drop one")
    return columns


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if _is_header(cells):
                return index, delimiter, cells
        if "T([" in line:  # a call, which must not be skipped as if it were a title
            raise fields.located(path, index + 1, f"a header with the columns {_HEADINGS} must come first")
    raise fields.located(
        path,
        1,
        f"this is not a trace (`Operator:` and `cnt:` lines), a table with the columns {_HEADINGS}, "
        "an execution trace or a recording",
    )


def _rows(path: Path, lines: Sequence[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row with the number of its first line; a quoted cell may go on for several."""
    reader = csv.reader((f"{line}\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
    rows, number = [], start + 1
    limit = csv.field_size_limit(limits.CALL_CHARACTERS)
    try:
        for cells in reader:
            rows.append((number, cells))
            number = start + reader.line_num + 1
    except csv.Error:
        problem = f"a cell is longer than the limit of {limits.CALL_CHARACTERS:,} characters, or a quote is open"
        raise fields.located(path, number, problem) from None
    finally:
        csv.field_size_limit(limit)  # it belongs to the whole process
    return rows


def _record(path: Path, columns: dict[str, int], cells: Sequence[object]) -> Record:
    def cell(column: str) -> str:
        value = cells[columns[column]] if columns.get(column, len(cells)) < len(cells) else None
        if not isinstance(value, str | int | float | None):
            raise Unreadable(f"`{column}` must be text, not {excerpt(value)}")
        return "" if value is None else str(value).strip()

    op, count = fields.operator(cell("op")), cell("count") or "1"
    if not _COUNT.fullmatch(count) or Decimal(count) % 1:
        raise Unreadable(f"the count must be a whole number above 0, not {excerpt(count)}")
    model = cell("model") or text.stem(path)
    return retired.record(op, *arguments.parse(cell("args")), model, int(Decimal(count)))
