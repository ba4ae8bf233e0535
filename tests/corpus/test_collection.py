import pickle
import subprocess
import sys

import pytest

from difftest.core.errors import UsageError
from difftest.core.record import Record
from difftest.corpus import Corpus, load

RELU = "Operator: aten.relu.default\ncnt: 1, ((T([2], f32),), {})\n"
CORPUS = Corpus().plus(
    [
        Record("aten.relu.default", (), model="TIMM/resnet18"),
        Record("aten.gelu.default", (), model="HuggingFace/BertForMaskedLM"),
        Record("aten.relu.default", (), model="HuggingFace/AlbertForMaskedLM"),
        Record("aten.relu.default", (), model="net[v2]"),
    ]
)


def test_names_are_sorted_and_records_come_by_operator():
    assert CORPUS.operators == ("aten.gelu.default", "aten.relu.default")
    assert CORPUS.models == tuple(sorted(record.model for record in CORPUS))
    assert [record.op for record in CORPUS] == ["aten.gelu.default", *["aten.relu.default"] * 3]
    assert len(CORPUS) == 4
    assert CORPUS.records("aten.sin.default") == CORPUS.models_of("aten.sin.default") == ()


@pytest.mark.parametrize("glob", ["Bert*", "bert*", "HuggingFace/Bert*", "BertForMaskedLM"])
def test_models_match_with_or_without_their_prefix(glob):
    narrowed = CORPUS.of_models([glob])
    assert narrowed.models == ("HuggingFace/BertForMaskedLM",)
    assert narrowed.operators == ("aten.gelu.default",)


def test_narrowing_drops_the_other_models_records():
    narrowed = CORPUS.of_models(["TIMM/*", "net[v2]"])
    assert narrowed.models_of("aten.relu.default") == ("TIMM/resnet18", "net[v2]")
    assert len(narrowed) == 2
    assert len(narrowed.of_models(["*"])) == 2


def test_a_glob_that_matches_nothing_gets_a_suggestion():
    with pytest.raises(UsageError, match=r"unknown model 'resnet81'\. Did you mean resnet18"):
        CORPUS.of_models(["Bert*", "resnet81"])


def test_a_narrowed_corpus_survives_pickling():
    corpus = load().of_models(["llama"])
    assert list(corpus) == list(pickle.loads(pickle.dumps(corpus)))


def test_folders_are_searched_to_any_depth_and_only_for_records(write, tmp_path):
    first = write("a.txt", RELU)
    write("deep/er/b.txt", RELU)
    for name in ("LICENSE", "deep/README.md", "licence.txt", ".DS_Store", "~$book.csv", "__MACOSX/a.txt"):
        write(name, "not a trace")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert [record.model for record in load([tmp_path, first])] == ["a", "b"]


def test_a_model_named_like_a_licence_is_still_read(write, tmp_path):
    write("license_plate_net_training.txt", RELU)
    assert load([tmp_path]).models == ("license_plate_net",)


def test_paths_that_hold_nothing_are_refused(write, tmp_path):
    (tmp_path / "traces").mkdir()
    with pytest.raises(UsageError, match=r"Did you mean .*traces"):
        load([tmp_path / "trace"])
    with pytest.raises(UsageError, match="holds no traces"):
        load([tmp_path / "traces"])
    with pytest.raises(UsageError, match=r"empty\.txt: holds no calls"):
        load([write("empty.txt", "")])
    with pytest.raises(UsageError, match=r"notes\.txt:1: this is not a trace"):
        load([write("notes.txt", "buy milk")])
    with pytest.raises(UsageError, match="is not a text file"):
        load([write("book.xlsx", b"PK\x03\x04\0\0")])


@pytest.mark.slow
def test_loading_imports_nothing_heavy():
    heavy = "{'transformers', 'timm', 'torchvision', 'pyarrow', 'torch._dynamo'} & set(sys.modules)"
    code = f"import sys, difftest.corpus.recorder.recorder; difftest.corpus.load(); print({heavy})"
    result = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "set()"
