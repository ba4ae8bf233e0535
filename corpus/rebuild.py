"""Records the shipped corpus again: `python -m difftest.corpus.rebuild`."""

import argparse
import importlib.metadata
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from difftest.core import strides
from difftest.core.errors import first_line
from difftest.core.literals import leaves
from difftest.core.record import TensorSpec
from difftest.corpus import builders, dynamic, stored
from difftest.corpus.architectures import ARCHITECTURES
from difftest.corpus.loading import SHIPPED
from difftest.corpus.recorder import record
from difftest.corpus.stored import Entry

LIBRARIES = ("torch", "transformers", "timm", "torchvision")
# For one operator of one model. Beyond this many, calls differ in little but sizes, which are redrawn anyway.
CALLS_KEPT = 16


def record_architecture(architecture: builders.Architecture, folder: Path) -> list[Entry]:
    """The first recording's calls, with the dynamic dimensions that the second one shows."""
    if len(list(folder.glob("*.jsonl"))) < len(architecture.sizes):
        with builders.built(architecture) as module:
            for batch, length in architecture.sizes:
                module.zero_grad()
                given = builders.inputs(architecture, module, batch, length)
                with record(folder, model=architecture.model):
                    builders.step(architecture, module, given)
    first = sorted(folder.glob("*.jsonl"))[-len(architecture.sizes)]
    return [entry for section in stored.read(first, first.read_text("utf-8")) for entry in section.entries()]


def select(entries: Iterable[Entry]) -> list[Entry]:
    """At most `CALLS_KEPT` for each operator, taking turns among dtypes, ranks, flags and layouts."""
    kinds: dict[str, dict[Hashable, list[Entry]]] = {}
    for entry in entries:
        kinds.setdefault(entry.op, {}).setdefault(_kind(entry), []).append(entry)
    kept: list[Entry] = []
    for groups in kinds.values():
        turns = itertools.zip_longest(*(_from_both_ends(group) for group in groups.values()))
        kept += [entry for turn in turns for entry in turn if entry][:CALLS_KEPT]
    return kept


def merge(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for a call that several models make."""
    merged: dict[str, Entry] = {}
    for entry in entries:
        counts = merged.setdefault(entry.key(), Entry(entry.op, entry.args, entry.kwargs)).counts
        counts.update(entry.counts)
    return list(merged.values())


def _kind(entry: Entry) -> Hashable:
    tensors = [leaf for leaf in leaves(entry.args) if isinstance(leaf, TensorSpec)]
    layouts = tuple(strides.layouts(tensor.sizes, tensor.strides) for tensor in tensors)
    # Numbers are sizes in most operators, but in a convolution they are stride, padding and groups.
    numbers = [min(leaf, 3) for leaf in leaves(entry.args) if type(leaf) is int and "conv" in entry.op]
    return dynamic.form(entry), layouts, tuple(numbers)


def _from_both_ends(calls: Sequence[Entry]) -> list[Entry]:
    """A model's first and last layers are the ones least like the rest."""
    return [calls[-(turn // 2) - 1 if turn % 2 else turn // 2] for turn in range(len(calls))]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m difftest.corpus.rebuild", description=__doc__)
    parser.add_argument("--out", type=Path, default=SHIPPED, help="the file to write")
    parser.add_argument("--keep", type=Path, help="keep the whole recordings here, and reuse those it holds")
    options = parser.parse_args(argv)
    try:
        versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    except importlib.metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is missing: pip install 'torch-difftest[record]'")
    os.environ["HF_HUB_OFFLINE"] = "1"
    entries: list[Entry] = []
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for architecture in ARCHITECTURES:
            start = time.process_time()
            try:
                found = record_architecture(architecture, Path(options.keep or scratch, architecture.model))
            except Exception as error:  # go on, so that one run shows all that a new release broke
                failed += 1
                outcome = f"FAILED: {first_line(error)}"
            else:
                entries += select(found)
                outcome = f"{len(found)} distinct calls"
            print(f"{architecture.model:52} {time.process_time() - start:5.1f} s  {outcome}", flush=True)
    if failed:
        print(f"{failed} architectures failed, so {options.out} is unchanged", file=sys.stderr)
        return 1
    options.out.parent.mkdir(parents=True, exist_ok=True)
    stored.write(options.out, merge(entries), recorded_with=versions)
    print(f"{options.out}: {len(ARCHITECTURES)} models, {options.out.stat().st_size:,} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
