"""The two stages of `torch.compile` that come before code generation, each ending in ATen's own kernels.

They stand in for Inductor while they are entered, so that a build keeps all of its settings. They only choose what
is worth a whole build: their graphs may rely on layouts that only generated code would give.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from difftest.backends.builds import Stage
from difftest.backends.inductor import rewrites
from difftest.core.case import Case
from difftest.semantics import operators


@contextlib.contextmanager
def _instead_of_inductor(compiler: Callable[..., Any]) -> Iterator[None]:
    from torch._functorch import config as autograd
    from torch._inductor import compile_fx

    with mock.patch.object(compile_fx, "compile_fx", compiler), autograd.patch(enable_autograd_cache=False):
        yield


@contextlib.contextmanager
def _aot_eager() -> Iterator[set[int]]:
    from torch._dynamo.backends.debugging import aot_eager

    with _instead_of_inductor(lambda module, inputs, **_: aot_eager(module, inputs)):
        yield set()


@contextlib.contextmanager
def _graph_passes() -> Iterator[set[int]]:
    from torch._inductor import compile_fx, pattern_matcher

    whole, deferred = compile_fx.compile_fx, set[int]()

    def compiler(*arguments: Any, **keywords: Any) -> Any:
        keywords["inner_compile"] = _after_autograd
        return whole(*arguments, **keywords)

    def defer(entry: object, match: object, graph: torch.fx.Graph, node: torch.fx.Node) -> None:
        # Such a pattern's replacement is Inductor's IR, which ATen cannot run.
        if (case := rewrites.case_of(node)) is not None:
            deferred.add(case)

    with _instead_of_inductor(compiler), mock.patch.object(pattern_matcher.LoweringPatternEntry, "apply", defer):
        yield deferred


def _after_autograd(module: torch.fx.GraphModule, inputs: Any, is_inference: bool = False, **_: Any) -> Any:
    """What Inductor does to a forward or backward graph, up to the point at which it would lower it."""
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._inductor import compile_fx
    from torch._inductor.fx_passes import post_grad
    from torch._inductor.virtualized import V

    post_grad.view_to_reshape(module)
    with torch.no_grad():
        fake_mode = compile_fx.fake_tensor_prop(module, inputs)
    with V.set_fake_mode(fake_mode):
        compile_fx._recursive_post_grad_passes(module, is_inference=is_inference)
    _read_written_lists(module.graph)
    module.recompile()
    return make_boxed_func(module.forward)


def _read_written_lists(graph: torch.fx.Graph) -> None:
    """Inductor's in-place foreach operators return their list, and ATen's return nothing."""
    for node in graph.nodes:
        name = node.target.name() if isinstance(node.target, torch._ops.OpOverload) else ""
        if re.match(r"aten::_foreach_\w+_\b", name):
            for item in list(node.users):
                item.replace_all_uses_with(node.args[0][item.args[1]])
                graph.erase_node(item)


def _tests_tracing(case: Case) -> bool:
    """Graph breaks and guards are Dynamo's. AOTAutograd's bugs are nearly all in how it takes writes out of a graph."""
    return case.context.alone or any(map(operators.writes, case.ops))


# The graph passes cost half as much again as `aot_eager` and show its bugs too, so many programs skip the first.
AOT_EAGER = Stage("aot_eager", _aot_eager, value_sets=3, promoted=0.6, suits=_tests_tracing)
GRAPH_PASSES = Stage("graph passes", _graph_passes, value_sets=4, promoted=0.13)
