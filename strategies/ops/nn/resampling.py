"""Interpolation, grid sampling, and windows laid out as columns."""

import math

from difftest.core.strides import Shape
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor.sizes import MOST_ELEMENTS

_FACTORS = (2.0, 2.0, 2.0, 1.0, 0.5, 0.5, 3.0, 1.5, 0.75, 0.7, 2.3, 1 / 3, 1.1)
_EXACT_IN_16_BITS = 129
_SCALE_NAMES = {1: ("scales",), 2: ("scales_h", "scales_w"), 3: ("scales_d", "scales_h", "scales_w")}


def _factors(d: Draw, rank: int) -> tuple[float, ...] | None:
    if _SCALE_NAMES[rank][0] in d.recorded:
        hints = tuple(d.recorded[name] for name in _SCALE_NAMES[rank])
        d.recorded["scale_factors"] = None if None in hints else hints
    if "scale_factors" in d.recorded:
        d.recorded["unscaled"] = d.recorded["scale_factors"] is None
    # Scaling is the simplest answer, since at an unchanged size eager copies any dtype.
    if d.flag("unscaled"):
        return None
    return neural.per_dim(d, "scale_factors", [_FACTORS] * rank)


def _output_sizes(d: Draw, sizes: Shape) -> Shape:
    """Draws output sizes in the room that the input's `sizes` had. The larger of each pair then uses up room."""
    hint = d.recorded.get("output_size") or (None,) * len(sizes)
    elements = math.prod(sizes)
    d.scale_room(elements)
    # Separable kernels resize one dimension at a time, so each must fit beside the input's others.
    highs = [max(MOST_ELEMENTS * size // elements, 1) for size in sizes]
    output = tuple(d.size(f"output size {dim}", 1, high, hint[dim]) for dim, high in enumerate(highs))
    d.scale_room(math.prod(output) / math.prod(map(max, sizes, output)))
    return output


@rule("""upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec
    _upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec
    upsample_linear1d.vec upsample_bilinear2d.vec upsample_bicubic2d.vec upsample_trilinear3d.vec
    _upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec upsample_nearest2d upsample_bilinear2d
    upsample_nearest2d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward""")
def interpolate(d: Draw) -> Arguments:
    rank = neural.named_rank(d) or 1
    name = next(name for name in ("input", "self", "grad_output") if d.has(name))
    if factors := _factors(d, rank):
        d.scale_room(1 / max(math.prod(factors), 1))
        sizes = neural.spatial(d, name, [math.ceil(1 / factor) for factor in factors])
        output = tuple(math.floor(size * factor) for size, factor in zip(sizes, factors, strict=True))
    else:
        sizes = neural.spatial(d, name, (1,) * rank)
        output = _output_sizes(d, sizes)
    front = neural.planes(d, name, rank, optional=False)
    named: Arguments = {name: d.tensor(name, (*front, *(output if name == "grad_output" else sizes)))}
    if d.has("scale_factors"):
        return named | {"output_size": None if factors else output, "scale_factors": factors}
    named |= zip(_SCALE_NAMES[rank], factors or (None,) * rank, strict=True)
    return named | {"output_size": output, "input_size": (*front, *sizes)}


@rule("grid_sampler grid_sampler_2d grid_sampler_2d_backward")
@minor("grid_sampler_3d")
def grid_sample(d: Draw) -> Arguments:
    neural.follow_rank(d, "volume", "input", 5)
    rank = neural.named_rank(d) or (3 if d.flag("volume", 30) else 2)
    d.scale_room(1 / 4)  # each point reads up to 16 elements
    # Eager clips coordinates in the input's dtype, and reads outside it if the last one rounds up.
    sizes = neural.spatial(d, "input", (1,) * rank, _EXACT_IN_16_BITS if d.dtype.itemsize == 2 else UNBOUNDED)
    if (grid := d.recorded_tensor("grid")) is not None and len(grid.sizes) == rank + 2:
        d.recorded["output_size"] = grid.sizes[1:-1]
    output = _output_sizes(d, sizes)
    front = neural.planes(d, "input", rank, optional=False)
    named: Arguments = {
        "input": d.tensor("input", (*front, *sizes)),
        "grid": d.tensor("grid", (front[0], *output, rank)),
        # Bilinear, nearest, and for images bicubic.
        "interpolation_mode": d.pick("interpolation_mode", (0, 0, 1, 2) if rank == 2 else (0, 0, 1)),
        "padding_mode": d.pick("padding_mode", (0, 1, 2)),  # zeros, border, reflection
        "align_corners": d.flag("align_corners"),
    }
    if d.has("output_mask"):
        named["output_mask"] = neural.output_mask(d, (True, True))
    return neural.with_gradient(d, named)


@rule("im2col col2im")
def columns(d: Draw) -> Arguments:
    kernel = neural.kernel_size(d, 2)
    named: Arguments = {"kernel_size": kernel}
    pools = {"stride": neural.STRIDES, "padding": neural.PADDINGS, "dilation": neural.DILATIONS}
    named |= {name: neural.per_dim(d, name, [pool] * 2) for name, pool in pools.items()}
    pairs = zip(neural.spans(kernel, named["dilation"]), named["padding"], strict=True)
    lows = [span - 2 * pad for span, pad in pairs]
    d.scale_room(1 / math.prod(kernel) / math.prod(1 + pad for pad in named["padding"]))
    sizes = neural.spatial(d, "self", lows)
    *batch, channels = neural.planes(d, "self", 2)
    if not d.has("output_size"):
        return named | {"self": d.tensor("self", (*batch, channels, *sizes))}
    windows = math.prod((size - low) // step + 1 for size, low, step in zip(sizes, lows, named["stride"], strict=True))
    shape = (*batch, channels * math.prod(kernel), windows)
    return named | {"self": d.tensor("self", shape), "output_size": sizes}
