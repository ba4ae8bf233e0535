"""Records the shipped corpus again: `python -m difftest.corpus.rebuild`."""

import argparse
import importlib.metadata
import itertools
import math
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from difftest.core import cuts, strides
from difftest.core.case import Case
from difftest.core.errors import first_line
from difftest.core.record import Subgraph, TensorSpec
from difftest.core.text.literals import leaves
from difftest.corpus import builders, stored
from difftest.corpus.architectures import ARCHITECTURES
from difftest.corpus.loading import SHIPPED, SHIPPED_SUBGRAPHS
from difftest.corpus.recorder import dynamic, subgraphs
from difftest.corpus.recorder.modes import watching_operators
from difftest.corpus.recorder.recorder import record
from difftest.corpus.recorder.wiring import Wiring
from difftest.corpus.stored import Entry

LIBRARIES = ("torch", "transformers", "timm", "torchvision")
# The calls kept for each operator of a model. Further calls differ in little but sizes, which are redrawn anyway.
CALLS_KEPT = 16
# The subgraphs kept for each model. This many keeps the file under a megabyte.
SUBGRAPHS_KEPT = 9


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
    return stored.read(first, first.read_text("utf-8")).entries()


def cut_architecture(architecture: builders.Architecture) -> list[Subgraph]:
    """The subgraphs of one forward pass that call only ATen, since users may lack a library's own operators."""
    wiring = Wiring()
    with builders.built(architecture) as module:
        given = builders.inputs(architecture, module, *architecture.sizes[0])
        with watching_operators(wiring):
            builders.step(architecture, module, given, backward=False)
    found = subgraphs.cut(architecture.model, wiring)
    return [subgraph for subgraph in found if all(op.startswith("aten.") for op in subgraph.case.ops)]


def select_subgraphs(by_model: Sequence[Sequence[Subgraph]]) -> list[Subgraph]:
    """Chooses distinct subgraphs. In each round, every model gives the one whose links are the rarest so far."""
    rng, seen = random.Random(0), Counter[tuple[str, str]]()
    offers = [
        [(graph, cuts.form(graph.case.calls), _links(graph.case)) for graph in rng.sample(found, len(found))]
        for found in by_model
    ]
    kept: dict[Hashable, Subgraph] = {}

    def rarity(links: Sequence[tuple[str, str]]) -> float:
        # The sum would always choose the longest subgraph, and the mean the shortest.
        return sum(1 / (1 + seen[link]) for link in links) / math.pow(len(links), 0.75)

    for offer in offers * SUBGRAPHS_KEPT:
        if fresh := [item for item in offer if item[1] not in kept]:
            subgraph, form, links = max(fresh, key=lambda item: rarity(item[2]))
            kept[form] = subgraph
            seen.update(links)
    return sorted(kept.values(), key=lambda subgraph: subgraph.model)


def _links(case: Case) -> list[tuple[str, str]]:
    """Each pair of operators of which the first feeds the second."""
    feeders = cuts.Graph(case.calls).feeders
    return sorted({(case.ops[feeder], op) for op, found in zip(case.ops, feeders, strict=True) for feeder in found})


def select(entries: Iterable[Entry]) -> list[Entry]:
    """Keeps at most `CALLS_KEPT` calls of each operator, spread over its dtypes, ranks, flags and layouts."""
    kinds: dict[str, dict[Hashable, list[Entry]]] = {}
    for entry in entries:
        kinds.setdefault(entry.op, {}).setdefault(_kind(entry), []).append(entry)
    kept: list[Entry] = []
    for groups in kinds.values():
        rounds = itertools.zip_longest(*map(_from_both_ends, groups.values()))
        kept += [entry for entry in itertools.chain(*rounds) if entry][:CALLS_KEPT]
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
    return [call for pair in zip(calls, reversed(calls), strict=True) for call in pair][: len(calls)]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m difftest.corpus.rebuild", description=__doc__)
    parser.add_argument("--out", type=Path, default=SHIPPED, help="the file of records; subgraphs go beside it")
    parser.add_argument("--only", choices=("records", "subgraphs"), help="leave the other file as it is")
    parser.add_argument("--keep", type=Path, help="keep the whole recordings here, and reuse those it holds")
    options = parser.parse_args(argv)
    try:
        versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    except importlib.metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is missing: pip install 'torch-difftest[record]'")
    os.environ["HF_HUB_OFFLINE"] = "1"
    entries: list[Entry] = []
    graphs: list[list[Subgraph]] = []
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for architecture in ARCHITECTURES:
            start = time.process_time()
            folder = Path(options.keep or scratch, architecture.model)
            try:
                found = [] if options.only == "subgraphs" else record_architecture(architecture, folder)
                graphs.append([] if options.only == "records" else cut_architecture(architecture))
            except Exception as error:  # go on, so that one run shows all that a new release broke
                failed += 1
                outcome = f"FAILED: {first_line(error)}"
            else:
                entries += select(found)
                outcome = f"{len(found)} distinct calls, {len(graphs[-1])} subgraphs"
            print(f"{architecture.model:52} {time.process_time() - start:5.1f} s  {outcome}", flush=True)
    if failed:
        print(f"{failed} architectures failed, so {options.out} is unchanged", file=sys.stderr)
        return 1
    options.out.parent.mkdir(parents=True, exist_ok=True)
    beside = options.out.with_name(SHIPPED_SUBGRAPHS.name)
    for path, calls, chosen in ((options.out, merge(entries), []), (beside, [], select_subgraphs(graphs))):
        if calls or chosen:
            stored.write(path, calls, chosen, recorded_with=versions)
            print(f"{path}: {len(ARCHITECTURES)} models, {path.stat().st_size:,} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
