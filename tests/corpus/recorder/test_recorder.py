import contextlib
import math
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import difftest
from difftest.core.record import TensorSpec
from difftest.core.runtime import internals
from difftest.core.text.literals import DEVICE
from difftest.corpus import load
from difftest.corpus.recorder import modes

COMPOSITES = [
    "conv2d",
    "linear",
    "layer_norm",
    "rms_norm",
    # It is called inside one of torch's own Python functions, which older releases cannot look into.
    *["scaled_dot_product_attention"] * bool(modes._redispatch),
    "cross_entropy_loss",
]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.norm = nn.RMSNorm(8)

    def forward(self, images):
        tokens = F.max_pool2d(self.conv(images), 2).flatten(2).transpose(1, 2)
        scores = self.norm(self.block(tokens).float()).mean(1)
        return F.cross_entropy(scores, torch.zeros(len(scores), dtype=torch.int64))


@torch.library.custom_op("recorder_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


def rotate(x, angle=0.5, *, interleaved=False):
    return x * angle


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def recorded(folder, run, **options):
    with difftest.record(folder, **options):
        run()
    return load([folder])


@pytest.mark.parametrize("context", [contextlib.nullcontext, internals.fake_tensors], ids=["real", "fake"])
def test_composites_and_their_parts_forward_and_backward(tmp_path, context):
    with context():
        net, images = Net(), torch.randn(2, 3, 10, 10)
        corpus = recorded(tmp_path / "mine", lambda: net(images).backward())
    assert corpus.models == ("mine",)
    parts = ["convolution", "convolution_backward", "addmm", "native_layer_norm_backward"]
    assert {f"aten.{name}.default" for name in COMPOSITES + parts} <= set(corpus.operators)
    assert [record.count for record in corpus.records("aten.conv2d.default")] == [1]
    assert [record.count for record in corpus.records("aten.convolution.default")] == [1]


def test_inference_mode_gives_the_same_forward_calls(tmp_path):
    layer, x = nn.Linear(4, 3), torch.ones(2, 4)
    with torch.no_grad():
        expected = recorded(tmp_path / "a", lambda: layer(x), model="m")
    with torch.inference_mode():
        assert list(recorded(tmp_path / "b", lambda: layer(x), model="m")) == list(expected)
    assert {"aten.linear.default", "aten.addmm.default"} <= set(expected.operators)


def test_wrappers_are_resolved_on_a_torch_that_cannot_look_inside_them(tmp_path, monkeypatch):
    monkeypatch.setattr(modes, "_redispatch", None)
    corpus = recorded(tmp_path, lambda: F.cross_entropy(torch.ones(2, 3), torch.tensor([0, 1])))
    assert len(corpus.records("aten.cross_entropy_loss.default")) == 1


@pytest.mark.parametrize("autocast", [False, True])
def test_recording_changes_neither_results_nor_gradients(tmp_path, autocast):
    def run(context):
        torch.manual_seed(0)
        net = Net()
        with context, torch.autocast("cpu", enabled=autocast):
            loss = net(torch.randn(2, 3, 10, 10))
            loss.backward()
        return loss, [parameter.grad for parameter in net.parameters()]

    torch.testing.assert_close(run(difftest.record(tmp_path)), run(contextlib.nullcontext()))
    (conv,) = load([tmp_path]).records("aten.conv2d.default")
    assert {tensor.dtype for tensor in conv.args[:3]} == {torch.bfloat16 if autocast else torch.float32}


def test_arguments_keep_their_strides_and_types(tmp_path):
    x = torch.ones(3).expand(2, 3)

    def run():
        for scalar in (1, 1.0, True, -math.inf, 1j):
            x * scalar
        torch.rand(2, generator=torch.Generator(), device="cpu", dtype=torch.float16)
        torch.ones(4).unsqueeze_(0)

    corpus = recorded(tmp_path, run)
    products = corpus.records("aten.mul.Tensor")
    assert products[0].args[0] == TensorSpec(torch.float32, (2, 3), (0, 1))
    assert repr([record.args[1] for record in products]) == "[1, 1.0, True, -inf, 1j]"
    options = dict(corpus.records("aten.rand.generator")[0].kwargs)
    assert (options["generator"], options["device"], options["dtype"]) == (None, DEVICE, torch.float16)
    assert corpus.records("aten.unsqueeze_.default")[0].args[0].sizes == (4,)


def test_no_values_are_stored(tmp_path):
    secret = torch.full((3,), 987654.0)
    recorded(tmp_path, lambda: F.linear(secret, secret[None]))
    assert "987654" not in next(tmp_path.iterdir()).read_text()


def test_a_users_operator_and_function(tmp_path):
    x, alias = torch.ones(3), rotate
    corpus = recorded(tmp_path, lambda: alias(twice(x), interleaved=True), functions=[rotate])
    spec = TensorSpec(torch.float32, (3,), (1,))
    assert corpus.records("recorder_test.twice.default")[0].args == (spec,)
    (call,) = [record for record in corpus if record.op == f"{__name__}.rotate"]
    assert (call.args, call.kwargs) == ((spec, 0.5), (("interleaved", True),))
    assert sys.getprofile() is None
    with pytest.raises(difftest.UsageError, match="plain Python functions"):
        recorded(tmp_path, list, functions=[torch.relu])


@pytest.mark.slow
def test_a_compiled_model_runs_as_written(tmp_path):
    graphs = []
    layer = torch.compile(nn.Linear(4, 3), backend=lambda graph, _: graphs.append(graph) or graph)
    assert recorded(tmp_path, lambda: layer(torch.ones(2, 4))).records("aten.linear.default")
    assert not graphs


def test_dimensions_that_differ_between_recordings_are_dynamic(tmp_path):
    layer = nn.Linear(4, 3)
    for shape in [(2, 5, 4), (2, 7, 4)]:
        corpus = recorded(tmp_path, lambda shape=shape: layer(torch.ones(shape)), model="a")
    marks = [[tensor.dynamic for tensor in record.args] for record in corpus.records("aten.linear.default")]
    assert marks == [[(1,), (), ()]] * 2
    corpus = recorded(tmp_path, lambda: layer(torch.ones(6, 5, 4)), model="b").of_models(["b"])
    assert corpus.records("aten.linear.default")[0].args[0].dynamic == ()


def test_other_code_under_the_same_name_marks_nothing(tmp_path):
    recorded(tmp_path, lambda: torch.ones(3).relu().sin().cos().tan().abs())
    corpus = recorded(tmp_path, lambda: torch.ones(5).relu().exp().log().erf().neg())
    assert [record.args[0].dynamic for record in corpus.records("aten.relu.default")] == [(), ()]


def test_what_is_stored_is_never_destroyed(tmp_path):
    recorded(tmp_path, lambda: torch.ones(3).relu())
    (first,) = tmp_path.iterdir()
    newer = first.read_text().replace('"version":2', '"version":3')
    first.write_text(newer)
    with pytest.raises(difftest.UsageError, match=r":1: this corpus has format version 3.*Upgrade"):
        recorded(tmp_path, lambda: torch.ones(4).relu())
    assert first.read_text() == newer
    with pytest.raises(difftest.UsageError, match="is a file"):
        recorded(first, lambda: pytest.fail("the model ran"))
    with pytest.raises(ZeroDivisionError):
        recorded(tmp_path, lambda: torch.ones(1) + 1 / 0)
    assert len(list(tmp_path.iterdir())) == 2


def test_calls_that_failed_or_cannot_be_stored_are_left_out(tmp_path):
    x, sparse = torch.ones(2, 3), torch.eye(2).to_sparse()
    with pytest.warns(UserWarning, match=r"aten\.neg\.default .*sparse"), difftest.record(tmp_path):
        x.relu()
        sparse.neg()
        with pytest.raises(RuntimeError):
            F.linear(x, x.relu(), x)
    assert not {"aten.neg.default", "aten.linear.default"} & set(load([tmp_path]).operators)
    with pytest.warns(UserWarning, match="saw no calls"), difftest.record(tmp_path / "none"):
        pass
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"args": [', "not JSON"),
        ('{"args": [], "counts": {"7": 1}}', "expected a call"),
        ('{"args": [], "counts": {"0": 0}}', r"expected a call.*>= 1.*counts"),
        ('{"args": []}', "expected a call.*missing required field `counts`"),
        ('{"args": [{"f33": [1]}], "counts": {"0": 1}}', "neither a literal nor a tensor"),
        ('{"args": [{"f32": [1], "dynamic": [3]}], "counts": {"0": 1}}', "dynamic dimension beyond"),
        ('{"op": "aten.sin.default", "models": [7]}', "heading needs"),
    ],
)
def test_a_damaged_recording_is_reported_with_its_line(tmp_path, line, message):
    recorded(tmp_path, lambda: torch.ones(3))
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text() + line)
    with pytest.raises(difftest.UsageError, match=f"jsonl:4: .*{message}"):
        load([tmp_path])
