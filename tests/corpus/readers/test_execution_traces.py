import json
import math

import pytest
import torch
import torch.nn.functional as F
from torch.profiler import ExecutionTraceObserver

from difftest.core import dtypes
from difftest.core.errors import UsageError
from difftest.core.record import TensorSpec
from difftest.core.text.literals import DEVICE
from difftest.corpus import load


def observe(path, run):
    observer = ExecutionTraceObserver().register_callback(str(path))
    observer.start()
    try:
        run()
    finally:
        observer.stop()
        observer.unregister_callback()
    return path


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    image = torch.ones(2, 3, 8, 8).to(memory_format=torch.channels_last)
    weight = torch.ones(4, 3, 3, 3, requires_grad=True)
    index = torch.tensor([0])

    def run():
        F.conv2d(image, weight).relu().sum().backward()
        for _ in range(3):
            F.gelu(image, approximate="tanh")
        image.clamp(min=-math.inf)
        image[:, index]
        torch.empty(5, 1, 1, 1, dtype=torch.bfloat16, layout=torch.strided, memory_format=torch.channels_last)

    return observe(tmp_path_factory.mktemp("observed") / "net.json", run)


def test_both_levels_are_kept_and_kernels_insides_are_not(trace):
    corpus = load([trace])
    assert corpus.models == ("net",)
    kept = {"conv2d", "convolution", "relu", "convolution_backward", "threshold_backward"}
    assert {f"aten.{name}.default" for name in kept} <= set(corpus.operators)
    assert not {"aten._convolution.default", "aten.clamp_min.default"} & set(corpus.operators)


def test_arguments_are_as_they_were_passed(trace):
    corpus = load([trace])
    image = TensorSpec(torch.float32, (2, 3, 8, 8), (192, 1, 24, 3))
    (gelu,) = corpus.records("aten.gelu.default")
    assert (gelu.args, gelu.kwargs, gelu.count) == ((image,), (("approximate", "tanh"),), 3)
    assert corpus.records("aten.clamp.default")[0].args == (image, -math.inf, None)
    assert corpus.records("aten.convolution.default")[0].args[2:4] == (None, (1, 1))
    assert corpus.records("aten.index.Tensor")[0].args[1] == (None, TensorSpec(torch.int64, (1,), (1,)))
    options = dict(corpus.records("aten.empty.memory_format")[-1].kwargs)
    expected = {"dtype": torch.bfloat16, "device": DEVICE, "memory_format": torch.channels_last}
    assert expected.items() <= options.items()


def test_every_dtype_is_understood_as_a_tensors_and_as_an_argument(tmp_path):
    every = [*dtypes.ALL, torch.uint16, torch.uint32, torch.uint64]
    corpus = load([observe(tmp_path / "t.json", lambda: [torch.empty(1, dtype=d).clone() for d in every])])
    assert [record.args[0].dtype for record in corpus.records("aten.clone.default")] == every
    assert [dict(record.kwargs)["dtype"] for record in corpus.records("aten.empty.memory_format")] == every


def test_calls_that_the_trace_lost_are_named(tmp_path):
    sparse = torch.eye(2).to_sparse()
    path = observe(tmp_path / "t.json", lambda: (sparse.neg(), torch.ones(2)))
    with pytest.warns(UserWarning, match=r"1 of aten\.neg\.default"):
        assert load([path]).operators == ("aten.ones.default",)


def test_the_older_layout_without_strides(write):
    node = {"id": 2, "parent": 1, "op_schema": "aten::relu(Tensor self) -> Tensor"}
    node |= {
        "inputs": [[3, 4, 0, 6, 2, "cuda:0"]],
        "input_shapes": [[2, 3]],
        "input_types": ["Tensor(c10::Half)"],
    }
    (record,) = load([write("old.json", json.dumps({"schema": "1.0.1", "nodes": [node]}))])
    assert record.args == (TensorSpec(torch.float16, (2, 3), (3, 1)),)


def test_damage_is_reported_with_its_line(trace, write):
    text = trace.read_text()
    line = text[: text.index('"aten::conv2d"')].count("\n") + 1
    with pytest.raises(UsageError, match=rf"bad\.json:{line}: .*is not an operator's schema"):
        load([write("bad.json", text.replace("aten::conv2d(Tensor input", "aten::conv2d(Tensor,, input"))])
    with pytest.raises(UsageError, match=r"cut\.json:\d+: .*cut short"):
        load([write("cut.json", text[: text.rindex("]")])])
    with pytest.raises(UsageError, match="ExecutionTraceObserver"):
        load([write("timeline.json", '{"traceEvents": []}')])
