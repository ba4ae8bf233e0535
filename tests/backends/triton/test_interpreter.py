"""The interpreter against what a GPU computes, on kernels that Triton's own front end compiles."""

import math

import pytest
import torch

from difftest.backends.triton import launches
from difftest.backends.triton.faults import BadAccess, KernelFailed

triton = pytest.importorskip("triton")
tl = triton.language
libdevice = pytest.importorskip("triton.language.extra.libdevice")
EXACTLY = {"rtol": 0, "atol": 0, "equal_nan": True}


@pytest.fixture(autouse=True)
def interpreted():
    torch.manual_seed(0)
    with launches.interpreted() as notes:
        yield notes


@triton.jit
def apply(out, x, y, n, FUNCTION: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + at, FUNCTION(tl.load(x + at, at < n), tl.load(y + at, at < n)), at < n)


def applied(function, x, y, dtype=None):
    out = torch.empty_like(x, dtype=dtype)
    apply[lambda named: (triton.cdiv(named["n"], 16),)](out, x, y, len(x), function)
    return out


@triton.jit
def product(a, b):
    return a * b


@triton.jit
def first(a, b):
    return a


@triton.jit
def quotient(a, b):
    return a // b * 4 + a % b + (a >> 1) + (a < b)


@triton.jit
def both_positive(a, b):
    return a > 0 and b > 0


@triton.jit
def special(a, b):
    inverse = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [b], tl.float32, True, 1)
    return libdevice.tanh(a) + tl.erf(b) + libdevice.pow(tl.abs(a), b) + libdevice.isnan(a) + inverse


@triton.jit
def to_zero(a, b):
    return a.to(tl.float16, fp_downcast_rounding="rtz")


@triton.jit
def foreign(a, b):
    return tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [a], tl.int32, True, 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_products_are_rounded_as_in_eager(dtype):
    x, y = torch.randn(2, 50).to(dtype)
    torch.testing.assert_close(applied(product, x, y), x * y, **EXACTLY)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2, torch.int32])
def test_conversions(dtype):
    x = torch.randn(50) * 100
    torch.testing.assert_close(applied(first, x, x, dtype).float(), x.to(dtype).float(), **EXACTLY)


def test_conversions_saturate_or_truncate_as_on_a_gpu():
    x = torch.tensor([1e30, -1e30, math.nan, 1 + 2**-10 - 2**-20])
    assert applied(first, x, x, torch.int32).tolist() == [2**31 - 1, -(2**31), 0, 1]
    assert applied(first, x, x, torch.float8_e4m3fn)[:2].tolist() == [448, -448]
    assert applied(to_zero, x, x)[[0, 3]].tolist() == [65504, 1]


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64])
def test_integers_keep_their_sign(dtype):
    x, y = torch.randint(-100, 100, (50,)).to(dtype), torch.randint(1, 9, (50,)).to(dtype)
    expected = x.div(y, rounding_mode="trunc") * 4 + x.fmod(y) + (x >> 1) + (x < y)
    torch.testing.assert_close(applied(quotient, x, y), expected)


@pytest.mark.filterwarnings("ignore:Logical operators")
def test_and_is_elementwise():
    x, y = torch.randn(2, 50)
    assert torch.equal(applied(both_positive, x, y, torch.bool), (x > 0) & (y > 0))


def test_libdevice_and_plain_assembly():
    x, y = torch.randn(2, 50)
    torch.testing.assert_close(applied(special, x, y), x.tanh() + y.erf() + x.abs() ** y + 1 / y)


def test_what_it_cannot_run_is_declined_and_what_does_not_compile_fails():
    x = torch.ones(4, dtype=torch.int32)
    with pytest.raises(NotImplementedError, match="inline assembly"):
        applied(foreign, x, x)
    with pytest.raises(triton.CompilationError):
        applied(special, x.half(), x.half())


@triton.jit
def halved_or_tripled(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit
def collatz(out, count):
    start = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    if start >= count:
        return
    n, steps = start + 1, 0
    while n != 1:
        n, steps = halved_or_tripled(n), steps + 1
    for index in range(start, 0, -2):
        if index > 4:
            steps += 1000
    tl.store(out + start, steps)


def test_programs_that_branch_differently():
    out = torch.zeros(9, dtype=torch.int32)
    collatz[(4, 3)](out, 9)
    assert out.tolist() == [0, 1, 7, 2, 5, 1008, 1016, 2003, 2019]


@triton.jit
def rows(largest, where, sums, ordered, x):
    at = tl.program_id(0) * 32 + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
    block, row = tl.load(x + at), tl.program_id(0) * 4 + tl.arange(0, 4)
    value, index = tl.max(block, 1, return_indices=True)
    tl.store(largest + row, value)
    tl.store(where + row, index)
    tl.store(sums + at, tl.cumsum(block, 1, reverse=True))
    tl.store(ordered + at, tl.sort(block, 1))


def test_reductions_scans_and_sorting():
    x = torch.randn(12, 8)
    outs = torch.empty(12), torch.empty(12, dtype=torch.int64), torch.empty(12, 8), torch.empty(12, 8)
    rows[(3,)](*outs, x)
    torch.testing.assert_close(outs, (*x.max(1), x.flip(1).cumsum(1).flip(1), x.sort(1).values))


@triton.jit
def gram(out, x, n, PRECISION: tl.constexpr):
    block = tl.make_block_ptr(x, (n, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    a = tl.load(block, boundary_check=(0,), padding_option="zero")
    out.store([0, 0], tl.dot(a, tl.trans(a), input_precision=PRECISION))


def test_products_of_blocks_round_to_tf32_unless_told_not_to(interpreted):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, out = torch.randn(12, 16), torch.empty(12, 12)
    gram[(1,)](TensorDescriptor.from_tensor(out, [16, 16]), x, 12, "ieee")
    torch.testing.assert_close(out, x @ x.T)
    assert interpreted == [launches.INTERPRETED]
    gram[(1,)](TensorDescriptor.from_tensor(out, [16, 16]), x, 12, "tf32")
    assert 1e-4 < (out - x @ x.T).abs().max() < 0.1
    assert "TF32" in interpreted[1]


@triton.jit
def total(out, lock, x, HOW: tl.constexpr):
    value = tl.load(x + tl.program_id(0))
    if HOW == "atomic":
        tl.atomic_add(out, value)
        tl.atomic_max(out + 1, value)
    elif HOW == "lock":
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(out, tl.load(out) + value)
        tl.atomic_xchg(lock, 0)
    elif HOW == "update":
        tl.store(out, tl.load(out) + value)
    elif HOW == "store":
        tl.store(out, value)
    elif HOW == "scatter":
        tl.store(out + (value > 0), value)
    elif HOW == "clear":
        if tl.program_id(0) == 0:
            tl.store(out, 0.0)
        tl.atomic_add(out, value)


def summed(how, x):
    out = torch.zeros(2, dtype=x.dtype)
    total[(len(x),)](out, torch.zeros(1, dtype=torch.int32), x, how)
    return out.tolist()


def test_atomics_locks_and_equal_stores_do_not_race():
    x = torch.tensor([1.0, -5, 7, 2])
    assert summed("atomic", x) == [5, 7]
    assert summed("lock", x) == [5, 0]
    assert summed("store", torch.ones(4)) == [1, 0]
    assert summed("scatter", x)[1] in (1, 7, 2)


@pytest.mark.parametrize(
    ("how", "x", "words"),
    [
        ("update", [1.0, 1], r"both read and then write out\[0\]"),
        ("store", [1.0, 1, 2], r"programs 1 and 2 of total store different values in out\[0\]"),
        ("clear", [1.0, 1], "one of them without an atomic"),
    ],
)
def test_races(how, x, words):
    with pytest.raises(BadAccess, match=words):
        summed(how, torch.tensor(x))


@triton.jit
def shifted(out, x, start, end):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + start + at), at < end)


def test_accesses_outside_the_arguments():
    out, x = torch.zeros(6), torch.arange(9.0)
    shifted[(1,)](out, x[2:], -1, 6)  # the rest of a view's storage is the kernel's to read
    assert out.tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(BadAccess, match=r"loads x\[9\], past the end .* test_interpreter.py:\d+: tl.store"):
        shifted[(1,)](out, x, 2, 6)
    with pytest.raises(BadAccess, match=r"loads x\[-1\], before the start"):
        shifted[(1,)](out, x, -1, 6)
    with pytest.raises(BadAccess, match=r"writes out\[6\]"):
        shifted[(1,)](out, x, 0, 7)


@triton.jit(debug=True)
def positive(x):
    tl.device_assert(tl.load(x + tl.program_id(0)) > 0, "x must be positive")


def test_what_a_gpu_would_refuse():
    positive[(2,)](torch.ones(2))
    with pytest.raises(KernelFailed, match="x must be positive"):
        positive[(2,)](torch.tensor([1.0, 0]))
    with pytest.raises(KernelFailed, match="CUDA allows"):
        positive[(1, 65536)](torch.ones(2))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (2, 4, 8)], key=[])
@triton.jit
def block_size(out, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 2)
    tl.store(out, BLOCK)


def test_the_sizes_choose_among_an_autotuners_configurations():
    def chosen(length):
        block_size[(1,)](out := torch.zeros(length))
        return out[0].item()

    assert set(map(chosen, range(1, 20))) == {4, 8}
    assert chosen(5) == chosen(5)
