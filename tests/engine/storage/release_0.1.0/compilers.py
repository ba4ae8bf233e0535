import torch

import difftest


def stale_size(graph, example):
    """Keeps the length that it first saw."""
    lengths = []

    def run(*arguments):
        lengths.append(next(x for x in arguments if isinstance(x, torch.Tensor)).numel())
        scale = lengths[0] / lengths[-1] if lengths[-1] else 1
        return [out * scale if isinstance(out, torch.Tensor) else out for out in graph(*arguments)]

    return run


DYNAMIC = difftest.backends.Compiled(backend=stale_size, dynamic=True)
