"""`aoti` builds many cases into one package, and compiles the runtime's interface only once."""

from pathlib import Path

import pytest
import torch
from torch._inductor import cpp_builder

import difftest
from difftest.backends import Aoti, Job
from difftest.engine.storage import setups
from difftest.strategies import examples

CPU = torch.device("cpu")


def job_of(op, *arguments):
    case, values = examples.case_of(op, arguments, {})
    return Job(case, lambda: [value.clone() for value in values])


def test_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(difftest.UsageError, match=r"aoti cannot run: Inductor needs a C\+\+ compiler"):
        Aoti().available(CPU)


def test_its_options_reach_reproducers_replays_and_the_layers_below():
    backend, case = Aoti(options={"freezing": True}), job_of("aten.neg.default", torch.ones(2)).case
    assert backend.script(case, CPU, single=True).lines[-1].endswith("options={'freezing': True})")
    assert setups.backend(setups.of(backend, case.ops[0]), case).options == {"freezing": True}
    assert backend.layers()[0][1].options == {"freezing": True, "emulate_precision_casts": True}


@pytest.mark.exhaustive
def test_what_an_export_bans_is_unsupported():
    verdict = difftest.compare("aten.as_strided_.default", torch.ones(1), [], [], backend="aoti")
    assert verdict.status == "unsupported" and "metadata mutation" in verdict.message, verdict


@pytest.mark.exhaustive
def test_a_later_batch_compiles_only_its_own_code(monkeypatch):
    x = torch.arange(6.0).view(2, 3)
    Aoti().build([job_of("aten.neg.default", x)], CPU)
    commands, usual = [], cpp_builder.run_compile_cmd
    monkeypatch.setattr(cpp_builder, "run_compile_cmd", lambda line, cwd: commands.append(line) or usual(line, cwd))
    build = Aoti().build([job_of("aten.add_.Tensor", x, x + 1), job_of("aten.max.dim", x, 0)], CPU)
    written = x.clone()
    results = build.run({0: [written, x * 2], 1: [-x]})
    torch.testing.assert_close([written, *results[1]], [x * 3, *(-x).max(0)])
    sources = [word for line in commands for word in line.split() if word.endswith(".cpp")]
    assert len(sources) == 2 and not any(
        "AOTInductorModelContainerCreate" in Path(path).read_text() for path in sources
    )


@pytest.mark.exhaustive
def test_a_model_passes():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.GELU()).eval()
    with torch.no_grad():
        assert difftest.compare(model, torch.randn(2, 3, 8, 8), backend="aoti")
