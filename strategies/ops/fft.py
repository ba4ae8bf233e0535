"""Fourier transforms. None of them takes an empty tensor."""

from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops import factory
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts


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


@rule("fft_fft fft_ifft fft_rfft fft_fftn fft_rfftn")
@rule("fft_irfft", shortest=2)  # by default it gives 2 * (size - 1) elements
@minor("fft_ihfft fft_ifftn fft_ihfftn")
@minor("fft_hfft fft_irfftn fft_hfftn", shortest=2)
@minor("fft_fft2 fft_ifft2 fft_rfft2 fft_ihfft2", least_dims=2)
@minor("fft_irfft2 fft_hfft2", shortest=2, least_dims=2)
def transform(d: Draw, shortest: int = 1, least_dims: int = 1) -> Arguments:
    shape = d.shape("self", min_rank=least_dims, low=1)
    named: Arguments = {"norm": d.pick("norm", (None, "backward", "forward", "ortho"))}
    if d.has("n"):
        dim = named["dim"] = d.dim("dim", len(shape))
        shape = operands.resized(shape, dim, max(shape[dim], shortest))
        named["n"] = d.integer("n", 1, 2 * shape[dim]) if d.present("n", 40) else None
    else:
        usual = (-2, -1) if least_dims == 2 else None
        dims = named["dim"] = d.dims("dim", len(shape), least_dims) if d.present("dim", 75) else usual
        last = dims[-1] if dims else -1
        shape = operands.resized(shape, last, max(shape[last], shortest))
        lengths = shape if dims is None else [shape[dim] for dim in dims]
        given = d.present("s", 40)
        named["s"] = [d.integer(f"s {i}", 1, n + 1) for i, n in enumerate(lengths)] if given else None
    return named | {"self": d.tensor("self", shape)}


@minor("fft_fftshift fft_ifftshift")
def shift(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1)
    return {"self": d.tensor("self", shape), "dim": d.dims("dim", len(shape)) if d.present("dim") else None}


@minor("fft_fftfreq fft_rfftfreq")
def frequencies(d: Draw) -> Arguments:
    spacing = d.number("d", (1.0, 0.5, 0.1, 2.0, 1 / 16_000))
    return {"n": d.size("n", low=1), "d": spacing, "dtype": factory.result_dtype(d)}


def _frames(d: Draw) -> tuple[int, int, int]:
    """The length of a frame, the hop from one to the next, and the length of the window."""
    length = d.size("n_fft", 2, 512)
    window = length - d.integer("window lacks", 0, length - 1) if d.present("win_length") else length
    hop = d.integer("hop_length", 1, window) if length < 4 or d.present("hop_length", 70) else None
    return length, hop or length // 4, window


def _framing(d: Draw, length: int, hop: int, window: int) -> Arguments:
    """The arguments for `_frames`, some of which may go unsaid."""
    return {
        "n_fft": length,
        "hop_length": None if hop == length // 4 and not d.present("hop_length", 70) else hop,
        "win_length": window if d.present("win_length") else None,
    }


@rule("stft")
@minor("stft.center")
def stft(d: Draw) -> Arguments:
    length, hop, window = _frames(d)
    samples = length + hop * (d.size("frames", low=1) - 1) + d.integer("left over", 0, hop - 1)
    batch = () if d.flag("unbatched", 30) else (d.size("batch", low=1),)
    named = _framing(d, length, hop, window) | {"self": d.tensor("self", (*batch, samples))}
    named["window"] = d.tensor("window", (window,)) if d.present("window", 80) else None
    real = not d.dtype.is_complex
    named["onesided"] = d.pick("onesided", (None, False, True) if real else (None, False))
    named["return_complex"] = d.pick("return_complex", (True, True, True, False if real else None))
    centred = d.has("center") and not d.flag("not center", 30)
    named["align_to_window"] = None if centred else d.pick("align_to_window", (None, None, False))
    return named | {"center": centred, "pad_mode": d.pick("pad_mode", ("reflect", "constant", "replicate", "circular"))}


@rule("istft")
def istft(d: Draw) -> Arguments:
    """Every sample must lie under some window, so a short window needs centred frames."""
    length, hop, window = _frames(d)
    centred = window < length or not d.flag("not center", 30)
    hop = min(hop, max(window // 2, 1)) if centred else hop
    frames, onesided = d.size("frames", low=2), d.pick("onesided", (None, True, False))
    batch = () if d.flag("unbatched", 30) else (d.size("batch", low=1),)
    shape = (*batch, length if onesided is False else length // 2 + 1, frames)
    named = _framing(d, length, hop, window) | {"self": d.tensor("self", shape), "center": centred}
    named["window"] = d.tensor("window", (window,), d.dtype.to_real()) if d.present("window", 80) else None
    named["length"] = d.integer("length", 1, hop * (frames - 1)) if d.present("length", 40) else None
    return named | {"onesided": onesided, "return_complex": onesided is False and d.flag("return_complex")}
