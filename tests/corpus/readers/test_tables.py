import csv
import io
import json
import sys

import pytest
import torch

from difftest.core.errors import UsageError
from difftest.core.record import Record, TensorSpec
from difftest.core.text.literals import DEVICE
from difftest.corpus import limits, load

HEADER = ["operator name", "used in model", "args"]
ROWS = [
    ["aten._to_copy.default", "Zoo/a", "((T([3], i64),), {'dtype': f32, 'device': \"torch.device('cpu')\"})"],
    ["aten.relu.default", "Zoo/b", "((T([2, 3], f16, (0, 1)),), {})"],
]
RECORDS = [
    Record(
        "aten._to_copy.default",
        (TensorSpec(torch.int64, (3,), (1,)),),
        (("dtype", torch.float32), ("device", DEVICE)),
        "Zoo/a",
    ),
    Record("aten.relu.default", (TensorSpec(torch.float16, (2, 3), (0, 1)),), (), "Zoo/b"),
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


FORMS = {
    "csv": delimited([HEADER, *ROWS]),
    "tsv": "\n".join("\t".join(row) for row in [HEADER, *ROWS]),
    "semicolons": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "windows": "\ufeff" + delimited([HEADER, *ROWS], lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "title": delimited([["Operators, by model"], [], HEADER, *ROWS]),
    "blank rows": delimited([HEADER, [], ROWS[0], ["", "", ""], ROWS[1], []]),
    "letter case": delimited([[" Operator_Name", "USED IN MODEL", "Args "], *ROWS]),
    "column order": delimited([row[::-1] for row in [HEADER, *ROWS]]),
    "other columns": delimited([["", *HEADER, "note"], *([0, *row, "ok"] for row in ROWS)]),
    "joined": delimited([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "pasted": "```json\n// two calls\n" + "\n".join(map(json.dumps, OBJECTS)) + "\n```\n",
    "json array": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(write, form):
    assert list(load([write("table", FORMS[form])])) == RECORDS


@pytest.mark.parametrize("count", ["1200", "1200.0", "1.2E+03"])
def test_the_model_is_optional_and_a_count_is_used(write, count):
    (record,) = load([write("net.csv", delimited([["op", "count", "args"], ["aten::relu", count, "((), {})"]]))])
    assert record == Record("aten.relu.default", (), (), "net", 1200)


@pytest.mark.parametrize("count", ["0", "1.200", "1.25E+01", "1E+99", "nan"])
def test_a_count_that_is_ambiguous_or_not_whole_is_refused(write, count):
    with pytest.raises(UsageError, match=":2: the count must be a whole number"):
        load([write("net.csv", delimited([["op", "count", "args"], ["aten::relu", count, "((), {})"]]))])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMS["title"] + "aten.relu.default,m,((T([2], f32),), {})", ":6: .*put the arguments in quotes"),
        (FORMS["csv"] + "aten.relu.default,m\n", ":4: the arguments are missing"),
        (FORMS["csv"] + ',m,"((), {})"\n', ":4: '' is not an operator name"),
        (FORMS["csv"] + 'aten.a.b,m,"((),\n{})"\naten.a.b,m,f(\n', ":6: cannot read"),
        (delimited(ROWS), ":1: a header with the columns"),
        (delimited([[*HEADER, "op"], *ROWS]), ":1: the columns 'operator name' and 'op' mean the same"),
        (FORMS["csv"] + delimited([[*HEADER, "op"]]), ":4: the columns 'operator name' and 'op' mean the same"),
        (FORMS["json lines"] + "\n{", ":4: this line is not JSON"),
        (FORMS["json lines"] + '\n{"op": "aten.a.b"}', ":4: expected an object with the keys"),
        (FORMS["json lines"] + '\n{"op": "aten.a.b", "args": []}', ":4: `args` must be text"),
        pytest.param(FORMS["json lines"] + "\n" + "[" * 100_000, ":4: .*nested deeper", id="nested"),
        pytest.param(FORMS["csv"] + 'a.b,m,"' + "1" * 2**21, ":4: .*longer than the limit", id="long"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(write, content, message):
    with pytest.raises(UsageError, match=message):
        load([write("table", content)])


@pytest.fixture
def parquet(tmp_path):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def parquet(objects):
        writer.write_table(pyarrow.Table.from_pylist(objects), tmp_path / "table.parquet")
        return tmp_path / "table.parquet"

    return parquet


def test_parquet(parquet):
    assert list(load([parquet([*OBJECTS, dict.fromkeys(HEADER)])])) == RECORDS


def test_bad_parquet(parquet, write, monkeypatch):
    with pytest.raises(UsageError, match=r"table\.parquet, row 3: cannot read"):
        load([parquet([*OBJECTS, {**OBJECTS[0], "args": "(("}])])
    with pytest.raises(UsageError, match="expected the columns"):
        load([parquet([{"name": "x"}])])
    with pytest.raises(UsageError, match="cannot be read as Parquet"):
        load([write("cut.parquet", parquet(OBJECTS).read_bytes()[:-20])])
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with pytest.raises(UsageError, match="more than the limit"):
        load([parquet(OBJECTS * 10_000)])


def test_parquet_without_pyarrow_says_what_to_install(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r"torch-difftest\[parquet\]"):
        load([write("table.parquet", b"PAR1")])


def test_a_table_agrees_with_a_trace_of_the_same_call(write):
    trace = "Operator: aten._to_copy.default\ncnt: 1, ((T([3], i64),), {'dtype': torch.float32, 'device': 'cuda'})\n"
    table = delimited([HEADER, [ROWS[0][0], "TorchBench/net", ROWS[0][2]]])
    assert list(load([write("table.csv", table)])) == list(load([write("torchbench_train/net_training.txt", trace)]))
