"""The verdict on a file: its optimised result against its unoptimised one, and then each kernel against ONNX's own."""

import concurrent.futures
import logging
import multiprocessing
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from difftest.backends.onnx import attachments, runtime, sites
from difftest.core.errors import UsageError, first_line
from difftest.core.runtime.children import logged
from difftest.core.verdict import LOUD, Verdict, fail, same_kind
from difftest.engine.onnx_file import budget, graph, inputs, reference, reproducer
from difftest.engine.onnx_file.budget import Budget
from difftest.engine.onnx_file.graph import Arrays, Graph, Nodes, Subgraph
from difftest.report.overview import count

_log = logging.getLogger(__name__)
# Where the whole proves little, runs of this many nodes are judged. They overlap by half, so that no fusion is missed.
_WINDOW = 48
_OUT_OF_TIME = "the search ran out of time; allow it more with --time"


@dataclass(frozen=True, slots=True)
class Options:
    """What `difftest reduce` was asked for."""

    seconds: float
    out: Path
    inputs: Path | None = None
    slack: float = 1.0
    isolate: bool = False  # whether the optimised model runs in a process of its own


@dataclass(frozen=True, slots=True)
class _Failure:
    """A subgraph that goes wrong, and how it was cut."""

    subgraph: Subgraph
    verdict: Verdict
    symbolic: bool = True


def verdict(path: Path, options: Options) -> Verdict:
    """Judges the file, and writes a fault's smallest subgraph under `options.out`."""
    until, model = time.monotonic() + options.seconds, inputs.model(path)
    try:
        plain = graph.session(model, optimise=False)
    except Exception as error:
        if runtime.declines(error):
            return Verdict("unsupported", message=first_line(error, 400))
        raise UsageError(f"ONNX Runtime cannot load {path}: {first_line(error, 400)}") from error
    for feed in [inputs.given(options.inputs, model)] if options.inputs else inputs.made_up(model):
        try:
            plain.run(None, feed)
            break
        except Exception as error:
            _log.info("the unoptimised model refuses its inputs: %s", error)
            why = first_line(error, 400)
    else:
        made_up = f"on made-up inputs: {why}\n{inputs.ADVICE}"
        raise UsageError(f"{path.name} does not run " + (f"on these inputs: {why}" if options.inputs else made_up))
    del plain
    described = ", ".join(f"{name} {value.dtype}{list(value.shape)}" for name, value in feed.items())
    note = f"on {'your' if options.inputs else 'made-up'} inputs: {described}"
    try:
        whole = Graph(model, feed)
    except Exception as error:
        _log.info("the file cannot be run node by node", exc_info=True)
        return Verdict("undecided", message=f"its nodes cannot be run one by one: {first_line(error, 400)}")
    found = _Search(whole, options, until, path.stem).run()
    return replace(found, notes=(*found.notes, note))


class _Search:
    """The search of one file."""

    def __init__(self, whole: Graph, options: Options, until: float, name: str) -> None:
        self._graph, self._options, self._until, self._name = whole, options, until, name
        # What a random node drew once is an input to the rest, since another run would draw anew.
        self._every = tuple(place for place, node in enumerate(whole.nodes) if not graph.is_random(node))

    @property
    def _late(self) -> bool:
        return time.monotonic() > self._until

    def run(self) -> Verdict:
        whole = self._whole()
        found = self._optimised(whole)
        if found.status == "fail":
            return self._of_optimiser(_Failure(whole, found), found)
        floats = all(_floats(self._graph, name) for name in whole.outputs)
        if not (found and floats and found.used <= budget.WIDE):
            found = self._by_windows(found)
        if found.status == "fail":
            return found
        if kernel := self._kernels(found):
            nodes = count(len(self._graph.nodes), "node")
            message = f"this graph of {nodes} gives the same with ONNX Runtime's optimiser as without"
            return replace(kernel, message=message)
        return kernel

    def _whole(self) -> Subgraph:
        """The file itself, unless it has random nodes."""
        if len(self._every) < len(self._graph.nodes):
            return self._graph.subgraph(self._every, symbolic=True)
        return Subgraph(self._every, self._graph.model, self._graph.feed)

    def _optimised(self, subgraph: Subgraph) -> Verdict:
        """The verdict on what the optimised subgraph gives."""
        try:
            actual = _isolated(subgraph) if self._options.isolate else _run(subgraph.model, subgraph.feed)
        except concurrent.futures.BrokenExecutor:
            return fail("crash", "it kills the process")
        except Exception as error:
            try:
                _run(subgraph.model, subgraph.feed, optimise=False)
            except Exception as plain:
                return Verdict("undecided", message=f"as it was cut, it does not run at all: {first_line(plain)}")
            return fail("error", first_line(error, 400), actual=type(error).__name__)
        return Budget(self._graph, subgraph.nodes, self._options.slack).judge(actual, self._graph.held)

    def _by_windows(self, whole: Verdict) -> Verdict:
        """A fault may hide in a wide budget, or behind an index that it does not happen to change."""
        counts = Counter[str]()
        for nodes in self._windows():
            if self._late:
                return replace(whole, status="undecided", message=_OUT_OF_TIME)
            subgraph = self._graph.subgraph(nodes, symbolic=True)
            found = self._optimised(subgraph)
            # An error may come from the cut itself, since the whole file gives none.
            if found.status == "fail" and found.kind not in LOUD:
                message = "rounding could explain the outputs, but a subgraph is wrong on its own inputs"
                return self._of_optimiser(_Failure(subgraph, found), replace(found, message=message))
            counts["pass" if found else "open"] += 1
        note = f"the outputs alone prove little, so {counts.total()} subgraphs were judged too: {counts['pass']} pass"
        if not whole and not counts["open"]:
            whole = Verdict("pass")
        return replace(whole, notes=(*whole.notes, note))

    def _windows(self) -> Iterator[Nodes]:
        """Each run of nodes, and then that run without those that give no floats, so that their operands show."""
        whole = self._graph
        for start in range(0, max(len(self._every) - _WINDOW // 2, 1), _WINDOW // 2):
            yield (nodes := self._every[start : start + _WINDOW])
            smooth = tuple(p for p in nodes if all(_floats(whole, n) or n not in whole.data for n in whole.gives[p]))
            if smooth != nodes and whole.subgraph_outputs(smooth):
                yield smooth

    def _kernels(self, whole: Verdict) -> Verdict:
        """Holds each node that reads data to ONNX's reference, on the inputs that it got."""
        agreed, unjudged = 0, Counter[str]()
        for place in (place for place in self._every if self._graph.data.intersection(self._graph.gives[place])):
            if self._late:
                return replace(whole, status="undecided", message=_OUT_OF_TIME)
            expected = reference.results(self._graph, (place,)) or {}
            actual = {name: self._graph.held[name] for name in self._graph.subgraph_outputs((place,)) if expected}
            found = Budget(self._graph, (place,), self._options.slack).judge(actual, expected)
            if found.status == "fail":
                failure = _Failure(self._graph.subgraph((place,), False, found.evidence.subject), found, False)
                blame = f"{runtime.LAYER}: the {self._graph.nodes[place].op_type} kernel, or else ONNX's reference"
                message = f"against ONNX's reference, {found.message}"
                return self._reported(failure, replace(found, message=message), blame, expected)
            agreed += bool(found)
            unjudged.update([] if found else [self._graph.nodes[place].op_type])
        note = f"{agreed:,} of the {agreed + unjudged.total():,} nodes that read data agree with ONNX's reference"
        note += f"; not judged: {', '.join(f'{n} {kind}' for kind, n in unjudged.most_common())}" if unjudged else ""
        return replace(whole, notes=(*whole.notes, note))

    def _of_optimiser(self, first: _Failure, whole: Verdict) -> Verdict:
        smallest = self._reduced(first)
        subgraph, blame = smallest.subgraph, runtime.OPTIMISER
        if smallest.verdict.kind != "crash" and not self._late:
            with logged(Exception):  # it takes only what torch has a dtype for
                site = sites.transformer(subgraph.model, [*map(attachments.from_array, subgraph.feed.values())])
                blame += f": {site}" if site else ""
        expected = None if self._late else reference.results(self._graph, subgraph.nodes)
        plain = {name: self._graph.held[name] for name in subgraph.outputs}
        if expected is None:
            note = "ONNX's reference did not run on these nodes"
        elif Budget(self._graph, subgraph.nodes, self._options.slack).judge(plain, expected).status != "fail":
            note = "ONNX's reference agrees with the unoptimised result"
        else:
            blame, note = f"{runtime.LAYER}, or {blame}", "ONNX's reference disagrees with the unoptimised result too"
        notes = (note, *([_OUT_OF_TIME] if self._late else []))
        return self._reported(smallest, replace(whole, message=f"optimised, {whole.message}", notes=notes), blame, None)

    def _reduced(self, best: _Failure) -> _Failure:
        """Drops runs of nodes, from half of them down to one, for as long as the rest fails in the same way."""
        best = self._trying(best, best.subgraph.nodes, symbolic=False) or best
        length = len(best.subgraph.nodes)
        while length > 1 and not self._late:
            length = (length + 1) // 2
            while smaller := next(filter(None, (self._trying(best, kept) for kept in _without(best, length))), None):
                best = smaller
        return self._trying(best, best.subgraph.nodes, only=best.verdict.evidence.subject) or best

    def _trying(self, best: _Failure, nodes: Nodes, symbolic: bool = True, only: str = "") -> _Failure | None:
        symbolic &= best.symbolic
        if self._late or not nodes or (only and only not in self._graph.subgraph_outputs(nodes)):
            return None
        subgraph = self._graph.subgraph(self._graph.ancestors(nodes, only) if only else nodes, symbolic, only)
        found, before = self._optimised(subgraph), best.verdict
        if found.status != "fail" or not _alike(found, before):
            return None
        return _Failure(subgraph, found, symbolic)

    def _reported(self, failure: _Failure, whole: Verdict, blame: str, expected: Arrays | None) -> Verdict:
        cause = reproducer.write(
            self._graph, failure.subgraph, failure.verdict, blame, expected, self._options.out, self._name
        )
        return replace(whole, cause=cause, excused=0.0)


def _floats(whole: Graph, name: str) -> bool:
    return not isinstance(whole.held[name], list) and whole.held[name].dtype.kind == "f"


def _alike(found: Verdict, before: Verdict) -> bool:
    """A wrong shape further up may show as wrong values, or as an error, and is the nearer to the cause."""
    if found.kind in LOUD:
        return (found.kind, found.evidence.actual) == (before.kind, before.evidence.actual)
    return same_kind(found.kind, before.kind) or found.kind in ("shape", "dtype") or before.kind == "shape"


def _without(failure: _Failure, length: int) -> Iterator[Nodes]:
    """Its nodes without each run of this length, the last first."""
    nodes = failure.subgraph.nodes
    for start in reversed(range(0, len(nodes), length)):
        yield (*nodes[:start], *nodes[start + length :])


def _run(model: onnx.ModelProto, feed: Arrays, optimise: bool = True) -> Arrays:
    names = [item.name for item in model.graph.output]
    return dict(zip(names, graph.session(model, optimise).run(names, feed), strict=True))


def _isolated(subgraph: Subgraph) -> Arrays:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run, subgraph.model, subgraph.feed).result()
