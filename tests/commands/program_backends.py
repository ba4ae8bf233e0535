"""`torch.compile` backends with one fault each. They generate no code, so that tests are quick."""

import torch


def _calls(graph, name):
    return [node for node in graph.graph.nodes if getattr(node.target, "__name__", "").partition(".")[0] == name]


def bad_fusion(graph, example):
    """Takes cos(exp(x)) for exp(cos(x))."""
    for outer in _calls(graph, "cos"):
        if (inner := outer.all_input_nodes[0]) in _calls(graph, "exp") and len(inner.users) == 1:
            inner.target, outer.target = outer.target, inner.target
    graph.recompile()
    return graph


def bad_cosine(graph, example):
    for node in _calls(graph, "cos"):
        node.target = torch.sin
    graph.recompile()
    return graph


def stale_size(graph, example):
    """Keeps the length that it first saw."""
    first = []

    def run(*arguments):
        length = next(value for value in arguments if isinstance(value, torch.Tensor)).numel()
        first.append(length)
        return [
            out * (first[0] / length) if isinstance(out, torch.Tensor) and length else out for out in graph(*arguments)
        ]

    return run
