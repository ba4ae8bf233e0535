"""Fourier transforms. None of them takes an empty tensor."""

from difftest.strategies import layouts, operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("_fft_c2c _fft_r2c _fft_c2r")
def kernel(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1, low=1)
    dims = [dim % len(shape) for dim in d.dims("dim", len(shape))]  # these do not wrap negative ones
    named: Arguments = {"dim": dims, "normalization": d.pick("normalization", (0, 1, 2))}
    if not d.has("last_dim_size"):
        return named | {"self": d.tensor("self", shape)}
    length = shape[dims[-1]]
    half = operands.resized(shape, dims[-1], length // 2 + 1)
    return named | {"self": d.tensor("self", half, allowed=layouts.DISTINCT), "last_dim_size": length}


@rule("fft_fft fft_ifft fft_rfft fft_irfft fft_fftn fft_rfftn")
def transform(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1, low=1)
    named: Arguments = {"norm": d.pick("norm", (None, "backward", "forward", "ortho"))}
    if d.has("n"):
        dim = named["dim"] = d.dim("dim", len(shape))
        if d.stem == "fft_irfft":  # by default it gives 2 * (size - 1) elements
            shape = operands.resized(shape, dim, max(shape[dim], 2))
        named["n"] = d.integer("n", 1, 2 * shape[dim]) if d.present("n", 40) else None
    else:
        dims = named["dim"] = d.dims("dim", len(shape)) if d.present("dim", 75) else None
        lengths = shape if dims is None else [shape[dim] for dim in dims]
        given = d.present("s", 40)
        named["s"] = [d.integer(f"s {i}", 1, n + 1) for i, n in enumerate(lengths)] if given else None
    return named | {"self": d.tensor("self", shape)}
