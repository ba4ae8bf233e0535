"""Titles, public spellings and issue drafts."""

import pytest
import torch

from difftest.backends.eager import Eager
from difftest.core.runtime.tensors import CPU
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import fail
from difftest.repro import issue, selection, titles

X, IMAGE = torch.tensor([1.0, 2.0]), torch.arange(4.0).view(1, 1, 2, 2)
NEG = "aten.neg.default"


def wrong(**evidence):
    return fail("value", "wrong", **{"question": "close", "actual": 3.0, "expected": 2.0} | evidence)


def written(finding):
    return selection.choose(finding, Eager(), CPU, Tolerances(), run=False)


@pytest.mark.parametrize(
    ("op", "args", "call"),
    [
        (
            "upsample_bilinear2d.vec",
            (IMAGE, [3, 3], True, None),
            "F.interpolate(x, size=[3, 3], align_corners=True, mode='bilinear')",
        ),
        (
            "cross_entropy_loss.default",
            (X, torch.tensor(1), None, 2),
            "F.cross_entropy(x, target, reduction='sum')",
        ),
        ("smooth_l1_loss.default", (X, -X, 0, 0.5), "F.smooth_l1_loss(x, target, reduction='none', beta=0.5)"),
        ("index.Tensor", (IMAGE, [None, None, torch.tensor([1])]), "x[:, :, indices2]"),
        ("slice.Tensor", (IMAGE, -2, 1, None, 2), "x[..., 1::2, :]"),
        ("fft_rfft.default", (X,), "torch.fft.rfft(x)"),
    ],
)
def test_a_call_is_spelt_as_people_write_it(finding_of, op, args, call):
    calls = written(finding_of(f"aten.{op}", *args, verdict=fail("shape", "wrong", question="count"))).calls
    assert calls == (call,)


def test_a_spelling_that_gives_another_result_is_not_used(finding_of):
    # `F.interpolate` cannot be given both a size and a scale.
    call = finding_of("aten.upsample_nearest2d.default", IMAGE, [4, 4], 3.0, 3.0, verdict=wrong(question="count"))
    assert (written(call).calls, written(call).public) == ((), False)


@pytest.mark.parametrize(("position", "public"), [(0, True), (2, False)])
def test_only_the_first_result_of_an_undocumented_function_is_public(finding_of, position, public):
    verdict = wrong(question="shape", position=position)
    finding = finding_of("aten.native_layer_norm.default", X, [2], None, None, 0.1, verdict=verdict)
    assert written(finding).public is public


@pytest.mark.parametrize(("actual", "defaults"), [(3.0, True), (-1.000004, False)])
def test_a_script_for_pytorch_has_default_tolerances_where_they_show_the_error(finding_of, actual, defaults):
    verdict = wrong(element=(0,), actual=actual, expected=-1.0, tolerance=1e-6, whole=1e-6)
    assert (b"atol" not in written(finding_of(NEG, X, verdict=verdict)).files["repro.py"]) is defaults
    assert b"atol" in written(finding_of(NEG, X, verdict=verdict, tracker="")).files["repro.py"]


def test_a_script_compares_a_python_number(finding_of):
    verdict = wrong(actual=1.25, expected=1.2)
    script = written(
        finding_of("aten._local_scalar_dense.default", torch.tensor(1.2, dtype=torch.float64), verdict=verdict)
    )
    text = script.files["repro.py"].decode()
    exec(text, {})
    with pytest.raises(AssertionError):
        exec(text.replace("tested = fn", "tested = lambda x: 1.25"), {})


@pytest.mark.parametrize(
    ("calls", "line"),
    [
        (("t0 = x / 2", "t1 = torch.softmax(t0, 0)"), "torch.softmax(x / 2, 0)"),
        (("t0 = x + 1", "t1 = t0 * t0"), "t0 = x + 1; t0 * t0"),
        (("t0 = x + 1", "t1 = x.mul_(2)", "t2 = t0.sum()"), "t0 = x + 1; x.mul_(2); t0.sum()"),
    ],
)
def test_a_title_has_a_program_on_one_line_with_its_writes_in_order(finding_of, calls, line):
    assert titles.of(finding_of(NEG, X, public_calls=calls)) == f"{line} on compiled gives 3, expected 2"


def test_a_long_title_keeps_the_arguments_that_say_something(finding_of):
    call = "F.batch_norm(x, running_mean, running_var, weight=weight2, bias=bias2, momentum=0.1, training=True)"
    title = titles.of(finding_of(NEG, X, public_calls=(call,)))
    assert title.startswith("F.batch_norm(x, running_mean, running_var, momentum=0.1, training=True) on compiled")


def test_a_title_names_an_unusual_dtype_and_the_gist_of_an_error(finding_of):
    error = fail("error", "Fail: [Runtime] : 1 : FAIL : no kernel takes this type", expected="Fail")
    title = titles.of(finding_of(NEG, X.half(), verdict=error, public_calls=("-x",)))
    assert title == "-x in float16 on compiled raises Fail: no kernel takes this type"


def headings(draft):
    return [line.removeprefix("### ") for line in draft.splitlines() if line.startswith("### ")]


def test_a_draft_for_pytorch_follows_its_form(finding_of):
    files = {"repro.py": b"assert_close(a, b)", "model.onnx": b"", "repro_onnx.py": b"load('model.onnx')"}
    draft = issue.draft(finding_of(NEG, X, files=files, ablation=(("backend='aot_eager'", "does not fail"),)))
    assert headings(draft) == ["🐛 Describe the bug", "Versions"]
    for wanted in ('Ask for the label "topic: fuzzer"', "collect_env", "Written by a tool", "in your own words"):
        assert wanted in draft
    assert "`backend='aot_eager'` does not fail" in draft
    assert "model.onnx" not in draft and "often close" not in draft


def test_a_draft_warns_of_what_pytorch_would_turn_down(finding_of):
    files = {"repro.py": b"x = load('x-0.pt'); assert_close(a, b, atol=1)", "x-0.pt": b""}
    draft = issue.draft(finding_of(NEG, X * 1e30, files=files))
    for warning in ("often close", "does not qualify", "loads x-0.pt"):
        assert warning in draft


def test_a_draft_for_onnx_runtime_answers_its_form(finding_of):
    draft = issue.draft(finding_of(NEG, X, backend="onnx", blame="ONNX Runtime", files={"model.onnx": b""}))
    assert headings(draft)[:3] == ["Describe the issue", "To reproduce", "Platform"]
    assert "Attach: model.onnx." in draft and "### Architecture\n\nX64" in draft
