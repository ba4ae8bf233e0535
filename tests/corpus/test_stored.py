"""The files in data/ were written by `difftest.record` at commit 92b14c7, and must never be rewritten."""

import math
from pathlib import Path

import pytest
import torch

from difftest.core.case import Call, InputRef, ResultRef
from difftest.core.record import Record, TensorSpec
from difftest.core.text.literals import DEVICE
from difftest.corpus import load, stored

DATA = Path(__file__).parent / "data"


def test_a_corpus_of_version_1_opens_whole():
    corpus, x = load([DATA / "version-1"]), TensorSpec(torch.bfloat16, (4, 3), (1, 4))
    assert list(corpus) == [
        Record("aten.clamp.default", (x, -math.inf), (), "lone", 2),
        Record("aten.full.default", ((2,), 1j), (("device", DEVICE), ("pin_memory", False)), "lone"),
        Record("aten.sum.dim_IntList", (x, (0,)), (("dtype", torch.float32),), "lone"),
    ]
    assert not corpus.subgraphs()


def test_a_corpus_of_version_2_opens_whole():
    corpus = load([DATA / "version-2"])
    assert (corpus.models, len(corpus), len(corpus.subgraphs())) == (("chain",), 8, 6)
    assert [record.args for record in corpus.records("aten.mm.default")] == [
        (TensorSpec(torch.float32, (rows, 4), (4, 1), (0,)), TensorSpec(torch.float32, (4, 6), (1, 4)))
        for rows in (2, 5)
    ]
    case = corpus.subgraphs()[2].case
    assert [(item.sizes, item.strides) for item in case.inputs] == [((2, 4), (4, 1)), ((4, 6), (1, 4))]
    assert case.calls == (
        Call("aten.mm.default", (InputRef(0), InputRef(1))),
        Call("aten.sort.default", (ResultRef(0),)),
        Call("aten.gelu.default", (ResultRef(1, 0),), (("approximate", "tanh"),)),
    )
    assert case.outputs == (ResultRef(2),)


@pytest.mark.parametrize("path", sorted(DATA.glob("*/*.jsonl")), ids=lambda path: path.parent.name)
def test_writing_what_was_read_gives_the_same_file(path, tmp_path):
    contents = stored.read(path, path.read_text())
    stored.write(tmp_path / "again.jsonl", contents.entries(), contents.subgraphs)
    assert (tmp_path / "again.jsonl").read_text() == path.read_text()


def test_unknown_keys_are_ignored(write):
    (path,) = (DATA / "version-1").iterdir()
    text = path.read_text().replace('"counts"', '"note":NaN,"counts"').replace('"models"', '"note":1,"models"')
    assert list(load([write("newer.jsonl", text)])) == list(load([path]))
