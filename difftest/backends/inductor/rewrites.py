"""Watches which of Inductor's patterns, passes, decompositions and lowerings a build uses, and can switch them off.

    with rewrites.watched() as seen:
        torch.compile(fn)(x)
    seen.names(rewrites.PATTERNS)

All but the patterns are the switches of torch's `CompilerBisector`. A graph that comes from a cache uses nothing.
"""

import contextlib
import functools
import importlib
import inspect
import string
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch

from difftest.core.runtime.children import logged
from difftest.core.summary import Rewrite
from difftest.core.text import source

PATTERNS, LOWERINGS, PASSES, DECOMPOSITIONS = "graph patterns", "lowerings", "passes", "decompositions"
# The modules of `torch._inductor.fx_passes` that hold tables of patterns for one device's graphs.
_TABLES = ("pre_grad", "split_cat", "replace_random", "joint_graph", "freezing_patterns", "post_grad", "b2b_gemm")
# Each of these checks that its operands are on a GPU.
_ONLY_ON_GPUS = (
    "b2b_gemm.",
    "pad_mm.",
    "joint_graph.bmm_to_mm",
    "joint_graph.fix_iota_device",
    "misc_patterns.e8m0",
    "post_grad._fuse_addcdiv_to_fma",
    "post_grad.prepare_softmax_pattern",
    "post_grad.unfuse_bias",
)
# What a torch whose private names differ would raise. Builds then go unwatched.
_CHANGED = (ImportError, AttributeError)


@dataclass
class Seen:
    """What was used inside `watched`."""

    order: dict[Rewrite, None] = field(default_factory=dict)  # everything, by first use
    # Patterns and lowerings, by the place of their case in a `source.function`.
    by_case: dict[int, set[Rewrite]] = field(default_factory=dict)

    def names(self, kind: str) -> list[str]:
        return [rewrite.name for rewrite in self.order if rewrite.kind == kind]

    def note(self, rewrite: Rewrite, case: int | None = None) -> None:
        self.order[rewrite] = None
        if case is not None:
            self.by_case.setdefault(case, set()).add(rewrite)


@contextlib.contextmanager
def watched(without: Collection[Rewrite] = ()) -> Iterator[Seen]:
    """Whatever compiles in here does so `without` these. An operator that is not lowered runs as ATen's kernel."""
    seen = Seen()
    with contextlib.ExitStack() as stack:
        with logged(*_CHANGED):
            from torch._inductor import pattern_matcher
            from torch._inductor.compiler_bisector import CompilerBisector

            for kind in pattern_matcher.PatternEntry.__subclasses__():
                stack.enter_context(mock.patch.object(kind, "apply", _applying(kind.apply, seen, without)))
            switch = _switch(CompilerBisector.disable_subsystem, seen, without)
            stack.enter_context(mock.patch.object(CompilerBisector, "disable_subsystem", switch))
        yield seen


def case_of(node: torch.fx.Node) -> int | None:
    """Which case of a batch a node of a compiler's graph came from. After a graph break, the stack no longer says."""
    stack = node.meta.get("stack_trace")
    return (source.case_in(stack) or 0) if stack else None


def _applying(apply: Callable[..., None], seen: Seen, without: Collection[Rewrite]) -> Callable[..., None]:
    def watched_apply(entry: Any, match: Any, graph: torch.fx.Graph, node: torch.fx.Node) -> None:
        # A pattern's other forms would take its place, and make the same mistake.
        if (rewrite := _pattern(entry)) and any(_family(rewrite) == _family(other) for other in without):
            return
        # Nodes that an earlier pass made may have no stack, and then what they read says whose they are.
        near = [node, *match.nodes, *(read for matched in match.nodes for read in matched.all_input_nodes)]
        case = next((case for case in map(case_of, near) if case is not None), None)
        before = _surroundings(graph, node)
        apply(entry, match, graph, node)
        # Many handlers look at a match and then leave it as it is.
        if rewrite and _surroundings(graph, node) != before:
            seen.note(rewrite, case)

    return watched_apply


def _family(rewrite: Rewrite) -> Rewrite:
    return Rewrite(rewrite.kind, rewrite.name.rstrip(string.digits))


def _surroundings(graph: torch.fx.Graph, node: torch.fx.Node) -> object:
    return len(graph.nodes), node._erased, [*node.users], node.all_input_nodes, [*node.kwargs]


def _pattern(entry: Any) -> Rewrite | None:
    """A pattern is named after the function that defines it, which makes one of its forms for each dtype."""
    function: Any = getattr(entry, "handler", None)
    function = function or inspect.getclosurevars(entry.extra_check).nonlocals.get("search_fn")
    function = inspect.unwrap(getattr(function, "func", function))
    name = getattr(function, "__name__", "_")
    if name == "_":  # a pass's private means of finding its nodes
        return None
    if name == "fn":
        name = function.__qualname__.partition(".")[0].removeprefix("_register_")
    return Rewrite(PATTERNS, f"{function.__module__.rpartition('.')[2]}.{name}")


def _switch(disabled: Callable[..., bool], seen: Seen, without: Collection[Rewrite]) -> Callable[..., bool]:
    from torch._inductor.virtualized import V

    def disable_subsystem(backend: str, subsystem: str, debug_info: Callable[[], str] | None = None) -> bool:
        rewrite, case = None, None
        if subsystem == "lowerings":
            rewrite, case = _lowering(V.current_node.target), case_of(V.current_node)
        elif subsystem == "decomposition" and debug_info:
            rewrite = Rewrite(DECOMPOSITIONS, debug_info().partition("op='")[2].partition("'")[0])
        elif subsystem.endswith("_passes") and debug_info:
            rewrite = Rewrite(PASSES, debug_info())
        if rewrite in without or disabled(backend, subsystem, debug_info):
            return True
        if rewrite:
            seen.note(rewrite, case)
        return False

    return disable_subsystem


def _lowering(op: Any) -> Rewrite | None:
    from torch._inductor import lowering

    own = op in lowering.lowerings and op not in lowering.fallbacks
    # Overloads, and a primitive of the same name, mostly share one lowering.
    return Rewrite(LOWERINGS, op.overloadpacket.__name__) if own else None


def registered(device: torch.device) -> set[Rewrite]:
    """The patterns and lowerings that could be used on a device. Inductor registers most as it first compiles."""
    with logged(*_CHANGED):
        elsewhere = _ONLY_ON_GPUS if device.type == "cpu" else ()
        patterns = filter(None, map(_pattern, _entries()))
        return {pattern for pattern in patterns if not pattern.name.startswith(elsewhere)} | _lowerings()
    return set()


def _entries() -> Iterator[Any]:
    from torch._inductor.fx_passes import freezing_patterns
    from torch._inductor.pattern_matcher import PatternMatcherPass

    freezing_patterns.lazy_init()
    modules = (importlib.import_module(f"torch._inductor.fx_passes.{name}") for name in _TABLES)
    for value in [value for module in modules for value in vars(module).values()]:
        for table in torch.utils._pytree.tree_leaves(value) if type(value) in (list, dict) else [value]:
            if isinstance(table, PatternMatcherPass):
                yield from (entry for entries in table.patterns.values() for entry in entries)


@functools.cache
def _lowerings() -> set[Rewrite]:
    """Those of ATen's and the primitive operators that can reach Inductor: not rewritten away as they are traced."""
    from torch._inductor import decomposition, lowering

    decomposed = decomposition.select_decomp_table()

    def arrives(op: Any) -> bool:
        if not isinstance(op, torch._ops.OpOverload) or op.namespace not in ("aten", "prims") or op in decomposed:
            return False
        in_dispatcher = torch._C._dispatch_has_kernel(op.name())
        return in_dispatcher and not (op._schema.is_mutable or op._can_decompose())

    return {*filter(None, map(_lowering, filter(arrives, lowering.lowerings)))}
