"""cuDNN's recurrent layers. No CPU runs them, so every size is worked out here."""

import math

import torch

from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule
from difftest.strategies.tensor import layouts

_LSTM = 2
_GATES = {0: 1, 1: 1, _LSTM: 4, 3: 3}  # by mode: ReLU, tanh, LSTM, GRU
_MOST_UNITS, _MOST_STEPS = 33, 9


def _dense(d: Draw, name: str, shape: Shape) -> InputRef:
    return d.tensor(name, shape, allowed=layouts.CONTIGUOUS)


def _layer(gates: int, inputs: int, hidden: int, projected: int, biased: bool) -> list[Shape]:
    """The weights of one layer in one direction, in the order of `nn.RNNBase`."""
    rows = gates * hidden
    biases = [(rows,), (rows,)] if biased else []
    shapes: list[Shape] = [(rows, inputs), (rows, projected or hidden), *biases]
    return [*shapes, (projected, hidden)] if projected else shapes


@rule("_cudnn_rnn _cudnn_rnn_backward")
def recurrent(d: Draw) -> Arguments:
    backward, mode = d.has("reserve"), d.pick("mode", (*_GATES, _LSTM))
    layers, directions = d.pick("num_layers", (1, 1, 2, 3)), 2 if d.flag("bidirectional", 30) else 1
    hidden = d.size("hidden_size", 1, _MOST_UNITS, d.recorded.get("hidden_size"))
    projects = mode == _LSTM and hidden > 1 and d.flag("projects", 30)
    projected = d.integer("proj_size", 1, hidden - 1) if projects else 0
    features = d.size("features", 1, _MOST_UNITS, d.recorded_size("input", -1))
    steps, batch = d.size("steps", 1, _MOST_STEPS), d.size("batch", 1, _MOST_UNITS)
    width, biased = projected or hidden, not d.flag("has no biases", 25)
    # A packed sequence: how many of the batch are still going at each step.
    going = [batch] if d.flag("packed", 20) else []
    while 0 < len(going) < steps:
        going.append(going[-1] - d.integer(f"sequences ended at {len(going)}", 0, going[-1] - 1))
    batch_first = not going and d.flag("batch_first")
    padded = (batch, steps) if batch_first else (steps, batch)
    front = (sum(going),) if going else padded
    cells = [
        _layer(_GATES[mode], width * directions if cell >= directions else features, hidden, projected, biased)
        for cell in range(layers * directions)
    ]
    weights = [shape for cell in cells for shape in cell]
    state, memory = (len(cells), batch, width), (len(cells), batch, hidden)
    output = (*front, width * directions)
    named: Arguments = {
        "input": d.tensor("input", (*front, features)),
        "weight": [_dense(d, f"weight{index}", shape) for index, shape in enumerate(weights)],
        "weight_stride0": len(cells[0]),
        "weight_buf": None,
        "hx": _dense(d, "hx", state),
        "cx": _dense(d, "cx", memory) if mode == _LSTM else None,
        "mode": mode,
        "hidden_size": hidden,
        "proj_size": projected,
        "num_layers": layers,
        "batch_first": batch_first,
        "dropout": 0.0,
        "train": backward or d.flag("train"),
        "bidirectional": directions == 2,
        "batch_sizes": going,
        "dropout_state": None,
    }
    if not backward:
        return named
    # cuDNN sizes its reserve itself. Traces show about one value for each gate and each output.
    reserve = math.prod(front) * len(cells) * (_GATES[mode] + 1) * hidden * d.dtype.itemsize
    return named | {
        "weight_buf": _dense(d, "weight_buf", (sum(map(math.prod, weights)),)),
        "output": _dense(d, "output", output),
        "grad_output": neural.optional(d, "grad_output", output),
        "grad_hy": neural.optional(d, "grad_hy", state),
        "grad_cy": neural.optional(d, "grad_cy", memory) if mode == _LSTM else None,
        "reserve": d.tensor("reserve", (reserve,), torch.uint8, layouts.CONTIGUOUS),
        "output_mask": neural.output_mask(d, (True, True, mode == _LSTM, True)),
    }
