import codecs
import gzip
import math

import pytest
import torch

from difftest.core.errors import UsageError
from difftest.core.record import Record, TensorSpec
from difftest.core.text.literals import DEVICE, map_leaves
from difftest.corpus import limits, load

TRACE = """\
Operator: aten.add.Tensor
cnt: 3, ((T([4, 6], f16), T([4, 6], f16, stride=(0, 1))), {'alpha': -2})
"""


@pytest.fixture
def call(write):
    def call(text, op="aten.op.default"):
        (record,) = load([write("net.txt", f"Operator: {op}\ncnt: 1, {text}\n")])
        return record

    return call


def run_on_meta(record):
    def made(leaf):
        if isinstance(leaf, TensorSpec):
            return torch.empty_strided(leaf.sizes, leaf.strides, dtype=leaf.dtype, device="meta")
        return leaf

    _, name, overload = record.op.split(".")
    return getattr(getattr(torch.ops.aten, name), overload)(*map_leaves(made, record.args, list))


def test_a_call_becomes_a_record(write):
    tensors = (TensorSpec(torch.float16, (4, 6), (6, 1)), TensorSpec(torch.float16, (4, 6), (0, 1)))
    expected = Record("aten.add.Tensor", tensors, (("alpha", -2),), "HuggingFace/Net", 3)
    assert list(load([write("hf_train/Net_training.txt", TRACE)])) == [expected]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1, [2, None]]", (1, (2, None))),
        ("-inf", -math.inf),
        ("1e-05", 1e-5),
        ("(1-2j)", 1 - 2j),
        ("'tanh'", "tanh"),
        ("'cuda:1'", DEVICE),
        ("\"torch.device('cpu')\"", DEVICE),
        ("device(type='cuda', index=0)", DEVICE),
        ("bf16", torch.bfloat16),
        ("float8_e4m3fn", torch.float8_e4m3fn),
        ("torch.channels_last", torch.channels_last),
        ("T([2, 3], torch.uint8, (1, 2))", TensorSpec(torch.uint8, (2, 3), (1, 2))),
        ("T(torch.Size([]), i64)", TensorSpec(torch.int64, (), ())),
    ],
)
def test_each_kind_of_argument(call, text, value):
    assert call(f"(({text},), {{}})").args == (value,)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TRACE.encode(),
        TRACE.encode("utf-16"),
        codecs.BOM_UTF16_BE + TRACE.encode("utf-16-be"),
        TRACE.encode("utf-32"),
        TRACE.replace("\n", "\r\n").encode(),
        TRACE.replace("\n", "\r").encode(),
        TRACE.replace("\n", " \n\n  ").encode(),
        TRACE.replace("Operator: aten.", "OPERATOR : aten::").encode(),
        TRACE.replace("'alpha'", "\u2018alpha\u2019").encode(),
        f"Caf\u00e9 model, Monday\n\n{TRACE}# the end\n".encode("cp1252"),
        gzip.compress(TRACE.encode(), mtime=0),
    ],
)
def test_files_read_the_same_however_they_were_saved(write, saved):
    assert list(load([write("saved/net.txt", saved)])) == list(load([write("net.txt", TRACE)]))


@pytest.mark.parametrize(
    ("op", "text", "today", "result"),
    [
        ("sum.SymInt", "T([4, 6], f32), [0], True", "sum.dim_IntList", (1, 6)),
        (
            "col2im_backward.default",
            "T([1, 2, 4, 4], f32), [2, 2], [1, 1], [0, 0], [2, 2]",
            "im2col.default",
            (1, 8, 4),
        ),
        (
            "im2col_backward.default",
            "T([1, 8, 4], f32), [4, 4], [2, 2], [1, 1], [0, 0], [2, 2]",
            "col2im.default",
            (1, 2, 4, 4),
        ),
        (
            "upsample_nearest2d_backward.vec",
            "T([1, 2, 6, 8], f32), None, [1, 2, 3, 4], [2.0, 2.0]",
            "upsample_nearest2d_backward.default",
            (1, 2, 3, 4),
        ),
        (
            "upsample_bilinear2d_backward.vec",
            "T([1, 2, 6, 8], f32), [6, 8], [1, 2, 3, 4], True, None",
            "upsample_bilinear2d_backward.default",
            (1, 2, 3, 4),
        ),
    ],
)
def test_retired_operators_become_calls_that_run_today(call, op, text, today, result):
    record = call(f"(({text}), {{}})", f"aten.{op}")
    assert record.op == f"aten.{today}"
    assert run_on_meta(record).shape == result


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cnt: 1, ((T([2], f32),), {}", "cannot read the arguments"),
        ("cnt: 0, ((), {})", "expected `Operator: NAME` or `cnt: N"),
        ("cnt: 1, (1, 2)", r"expected \(args, kwargs\)"),
        ("cnt: 1, ((T([2], f33),), {})", "'f33' is not a dtype"),
        ("cnt: 1, ((T([-2], f32),), {})", "none negative"),
        ("cnt: 1, ((T([2, 2], f32, stride=(1,)),), {})", "2 sizes but 1 strides"),
        ("cnt: 1, ((T([2], f32, offset=1),), {})", "a tensor is written"),
        ("cnt: 1, ((torch.load,), {})", "'load' is not a dtype"),
        ("cnt: 1, ((2**9,), {})", "never evaluated"),
        ("cnt: 1, ((), {'a': 1, 'a': 2})", "each used once"),
        ("Operator: not a name", "not an operator name"),
        pytest.param("cnt: 1, ((T([9999999, 9999999], f32),), {})", "limit of 1,099,511,627,776", id="elements"),
        pytest.param(f"cnt: 1, ((T([2], f32, ({2**60},)),), {{}})", "limit of 1,099,511,627,776", id="span"),
        pytest.param(f"cnt: 1, ((T({[1] * 65}, f32),), {{}})", "limit is 64", id="rank"),
        pytest.param(f"cnt: 1, (({'[' * 20}{']' * 20},), {{}})", "nested deeper", id="nested"),
        pytest.param(f"cnt: 1, (({'[' * 9999}{']' * 9999},), {{}})", "nested", id="far nested"),
        pytest.param(f"cnt: 1, (({'1,' * 2**20}), {{}})", "longer than the limit", id="long"),
    ],
)
def test_a_bad_line_is_reported_with_its_file_and_number(write, line, message):
    with pytest.raises(UsageError, match=rf"net\.txt:3: .*{message}"):
        load([write("net.txt", f"{TRACE}{line}\n")])


def test_nothing_is_evaluated(call, tmp_path):
    with pytest.raises(UsageError, match="never evaluated"):
        call(f"((open({str(tmp_path / 'made')!r}, 'w'),), {{}})")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_past_the_size_limit_is_refused(write, monkeypatch, pack):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(UsageError, match="more than the limit"):
        load([write("net.txt", pack(TRACE.encode() * 100))])


def test_a_folder_of_suites_gives_each_model_its_prefix_and_todays_operators(write, tmp_path):
    retired_sum = "Operator: aten.sum.SymInt\ncnt: 2, ((T([4, 6], f16), [0]), {})\n"
    current_sum = "Operator: aten.sum.dim_IntList\ncnt: 1, ((T([4, 6], f16), [1]), {})\n"
    write("hf_train/Text_training.txt", TRACE + retired_sum)
    write("timm_train/vision_training.txt", current_sum)
    write("torchbench_train/mixed_training.txt", TRACE)
    corpus = load([tmp_path])
    assert corpus.models == ("HuggingFace/Text", "TIMM/vision", "TorchBench/mixed")
    assert (corpus.operators, len(corpus)) == (("aten.add.Tensor", "aten.sum.dim_IntList"), 4)
    assert [run_on_meta(record).shape for record in corpus.records("aten.sum.dim_IntList")] == [(6,), (4,)]
