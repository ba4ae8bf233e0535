"""A replay that finds the results which PyTorch leaves open.

Every such element is overwritten with a marker. Whatever then differs from the reference depends on one.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics import cancellation, families, ties
from difftest.semantics.families import Family
from difftest.semantics.replay import Replay
from difftest.semantics.tape import Entry, Tape, View

# Two, since any single marker could happen to be the right value, or be dropped by a maximum.
MARKERS = (math.nan, 12345.678)
# What an open result most often turns out to be, which a later call may test for.
LIKELY = (math.inf, -math.inf, 0.0)
# They weight some elements by zero. Skipping those or multiplying them is equally honest, until one is not finite.
_ZERO_WEIGHTS = ("linear", "cubic", "grid_sampler", "attention", "_backward", "_fft", "dist", "ctc_loss")
_ANY = torch.ones((), dtype=torch.bool)
_WIDEST_LOOP = 64  # elements in one turn of a vector loop


class Marking(Replay):
    def __init__(self, tape: Tape, marker: float, narrow: set[str]) -> None:
        super().__init__(tape)
        self.narrow = set(narrow)
        self._marker = marker
        self._judged: Sequence[View] = ()

    def run(self, views: Sequence[View]) -> list[torch.Tensor]:
        self._judged = views
        return super().run(views)

    def blank(self, view: View) -> torch.Tensor:
        return self._mark(super().blank(view), _ANY)

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        results = self.call(entry)
        if entry.stem in ("eq", "ne") and self._marker == MARKERS[1]:  # an open value may equal anything
            for view in entry.reads:
                results[0] = torch.where(self.read(view) == self._marker, entry.stem == "eq", results[0])
        position = ties.feeds_on(self.tape, entry, self._judged)
        if position is not None and self._has_ties(entry, results, position):
            self.spoilt.add(entry.produces[position].storage)
        self.spoilt |= ties.shuffled(self.tape, entry, self._judged)
        hazards = self._bad_cast, self._signed_overflow, self._overflow, self._nonfinite, self._masked_rows
        more = self._long_products, self._three_factors, self._two_scales, self._moments_of_nothing
        for hazard in (*hazards, *more, self._passed_on_too_large):
            with contextlib.suppress(RuntimeError, ValueError):  # the operator refused the probing operands
                if masks := hazard(entry, results):
                    results = [self._mark(result, mask) for result, mask in zip(results, masks, strict=True)]
        return results

    def _mark(self, value: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if dtypes.inexact(value.dtype):
            return torch.where(mask, self._marker, value)
        if math.isinf(self._marker) and value.dtype is not torch.bool:
            ends = torch.iinfo(value.dtype)
            return torch.where(mask, ends.max if self._marker > 0 else ends.min, value)
        return torch.where(mask, ~value if math.isnan(self._marker) else torch.zeros_like(value), value)

    def _has_ties(self, entry: Entry, results: list[torch.Tensor], position: int) -> bool:
        dtype = entry.reads[0].dtype
        share = 8 * dtypes.unit(dtype) if dtype.is_floating_point else 1e-15

        def tilted(sign: int) -> torch.Tensor:
            def adjust(value: Any, view: View | None) -> Any:
                if view is not entry.reads[0]:
                    return value
                value = value.double().nan_to_num(1e301, 1e300, -1e300)
                ramp = torch.linspace(-sign, sign, value.numel()).view(value.shape)
                return value + ramp * (value.abs() * share + 1e-300)

            return self.call(entry, adjust)[position]

        return not (torch.equal(tilted(1), results[position]) and torch.equal(tilted(-1), results[position]))

    def _bad_cast(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """A float that its new dtype cannot hold."""
        target = entry.produces[0].dtype
        casts = entry.stem in families.CASTS
        if not entry.reads or not (casts or entry.named.get("dtype")) or target is torch.bool:
            return []
        source = entry.named.get("src") or entry.reads[0]
        if not dtypes.inexact(source.dtype) or (casts and dtypes.inexact(target) and target not in dtypes.FLOAT8):
            return []
        value = self.read(source).real
        if target in dtypes.FLOAT8:  # saturating and not saturating are both in use
            outside = value.abs() > dtypes.limits(target).max
        elif dtypes.inexact(target):  # some steps of the operator see an infinity, and others may not
            outside = value.isfinite() & (value.abs() > dtypes.limits(target).max)
        else:
            ends = torch.iinfo(target)
            outside = ~((value.trunc() >= ends.min) & (value.trunc() < float(ends.max + 1)))
        return [outside if casts else outside.any()] * len(results)

    def _signed_overflow(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        dtype = entry.produces[0].dtype
        if (
            dtypes.inexact(dtype)
            or not dtype.is_signed
            or (entry.family is Family.EXACT and entry.stem not in ("abs", "neg"))
        ):
            return []
        indices = [entry.named.get(name) for name in ("index", "indices", "condition")]

        def size(magnitudes: bool) -> torch.Tensor:
            def adjust(value: Any, view: View | None) -> Any:
                if view is None or any(view is item or (isinstance(item, list) and view in item) for item in indices):
                    return value
                return value.double().abs() if magnitudes else value.double()

            return self.call(entry._replace(kwargs={k: v for k, v in entry.kwargs.items() if k != "dtype"}), adjust)[0]

        ends = torch.iinfo(dtype)
        exact = size(magnitudes=False)
        outside = ~((exact >= ends.min) & (exact < float(ends.max + 1)))
        if entry.family is Family.SUMMING and entry.stem not in families.PLAIN_SUMS:
            outside |= ~(size(magnitudes=True) < float(ends.max + 1))
        return [outside] * len(results)

    def _overflow(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Results whose partial sums or squares can leave the accumulator's range in some order."""
        inexact = [view for view in entry.reads if dtypes.inexact(view.dtype)]
        if entry.family is not Family.SUMMING or not inexact or entry.stem in families.STABLE or _multiplies(entry):
            return []
        limits = _accumulators_limits(entry)
        order = entry.named.get("ord", entry.named.get("p"))
        power = max(abs(order), 1) if isinstance(order, int | float) and math.isfinite(order) else 2
        power = 1 if entry.stem in families.PLAIN_SUMS else 3 if "_backward" in entry.stem else power
        most = (limits.max / (4 * max(entry.terms, 1))) ** (1 / power)
        # In moments, an infinity becomes NaN or stays, depending on how the mean is taken out.
        moments = any(word in entry.stem for word in ("var", "std", "_norm")) and "vector" not in entry.stem

        def risky(value: torch.Tensor) -> torch.Tensor:
            large = (value.abs() > most) & (value.isfinite() | moments)
            found: torch.Tensor = large | ((value.abs() < 1 / most) & (value != 0)) if order is not None else large
            return found

        if not any(bool(risky(self.read(view)).any()) for view in inexact):
            return []
        # A weight of zero may be skipped, or meet the overflowed product or difference of neighbours.
        if cancellation.resamples(entry.stem) or entry.named.get("alpha") == 0:
            return [_ANY] * len(results)
        skips_nan = entry.stem.startswith("nan")
        dye = math.inf if skips_nan else math.nan
        touched = self._on(entry, lambda value: value.nan_to_num(1.0, 1.0, 1.0).masked_fill(risky(value), dye))
        return [result.isinf() if skips_nan else result.isnan() for result in touched]

    def _long_products(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Results whose partial products can leave the range in some order."""
        dtype = entry.produces[0].dtype
        if not _multiplies(entry) or not dtypes.inexact(dtype):
            return []
        # Eager's own `prod` keeps its partial products in 16 bits.
        limits = dtypes.limits(dtype) if entry.stem == "prod" else _accumulators_limits(entry)

        def extreme(bound: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
            def adjust(value: Any, view: View | None) -> Any:
                if view is None or not (dtypes.inexact(view.dtype) or entry.stem in families.PRODUCTS):
                    return value
                value = value if dtypes.inexact(value.dtype) else value.double()  # integers, with a float `dtype`
                return bound(value.abs().nan_to_num(1.0, 1.0).masked_fill(value == 0, 1)).to(value.dtype)

            return self.call(entry, adjust)[0].abs()

        within = extreme(lambda v: v.clamp(min=1)) <= limits.max  # a complex product overflows to NaN
        return [~within | (extreme(lambda v: v.clamp(max=1)) < limits.tiny)]

    def _three_factors(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Any two of them may be taken first, and leave the range."""
        if entry.stem not in ("addcmul", "addcdiv") or not entry.produces[0].dtype.is_floating_point:
            return []
        first, second = (self.read(entry.named[name]).double().abs() for name in ("tensor1", "tensor2"))
        value, limits = abs(entry.named.get("value", 1)), _accumulators_limits(entry)
        second = 1 / second if entry.stem == "addcdiv" else second
        pairs = () if value == 1 else (first * second, value * first, value * second)
        outside = (pair.isfinite() & (pair != 0) & ((pair > limits.max) | (pair < limits.tiny)) for pair in pairs)
        return [functools.reduce(torch.logical_or, outside)] if pairs else []

    def _nonfinite(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Results that depend on how a formula treats 0 * inf."""
        if entry.stem in ("signbit", "copysign") and isinstance(sign := entry.args[entry.stem == "copysign"], View):
            return [self.read(sign).isnan()]  # no conversion promises to keep a NaN's sign
        if entry.family is Family.EXACT:
            return []
        operands = [view for view in entry.reads if dtypes.inexact(view.dtype)]
        if any(view.dtype.is_complex for view in (*operands, *entry.produces)):
            # C, NumPy and the textbook formulas all differ once a part is infinite or a square overflows.
            most = _accumulators_limits(entry).max ** 0.5
            odd = [
                ~(value.abs() < most) | ((value.abs() < 1 / most) & (value != 0)) for value in map(self.read, operands)
            ]
            if entry.family is Family.SUMMING or len(results) > 1:
                return [_ANY] * len(results) if any(bool(mask.any()) for mask in odd) else []
            mask = ~(results[0].abs() < most)
            for item in odd:
                mask = mask | item
            return [mask]
        if entry.stem == "pow" and entry.args[1] in (0.5, -0.5):  # eager takes a square root, where C has a rule
            base = self.read(entry.reads[0])
            return [(base == -math.inf) | ((base == 0) & base.signbit())]
        if entry.stem == "_prelu_kernel":  # zero is on either side
            return [(self.read(entry.args[0]) == 0) & ~self.read(entry.args[1]).isfinite()]
        if entry.stem == "_log_softmax":  # beside +inf the limit is -inf, and eager's NaN comes only of its formula
            value = self.read(entry.reads[0])
            return [(value < math.inf) & (value == math.inf).any(entry.named["dim"], keepdim=True)]
        if entry.stem == "lerp":
            return [~functools.reduce(torch.logical_and, (self.read(view).isfinite() for view in operands))]
        if entry.stem == "convolution" and not entry.named["transposed"]:
            operands = [entry.named["weight"]]  # times the padding
        elif entry.stem in families.MATRIX_PRODUCTS and entry.named.get("alpha") == 0:
            operands = operands[1:]  # only `beta=0` is documented to ignore its operand
        elif entry.family is not Family.SUMMING or not any(
            word in entry.stem for word in (*_ZERO_WEIGHTS, "convolution")
        ):
            return []
        masks = (
            entry.named.get("attn_mask"),
            entry.named.get("log_probs"),
        )  # where -inf is an ordinary value
        values = [self.read(view).clamp(min=0) if view in masks else self.read(view) for view in operands]
        return [] if all(bool(value.isfinite().all()) for value in values) else [_ANY] * len(results)

    def _moments_of_nothing(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """The mean of no elements is NaN, but a sum over them is 0, and a formula may use either."""
        spread = entry.stem.startswith(("var", "std")) and (entry.named.get("correction") or 0) < 0
        statistics = entry.stem in ("native_layer_norm", "native_group_norm")
        return [_ANY] * len(results) if (spread or statistics) and 0 in entry.reads[0].shape else []

    def _masked_rows(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Attention's documented formula and its kernels disagree on what -inf does: in a row that is masked
        whole, and where a kernel scales the mask along with the scores."""
        if entry.stem == "_safe_softmax" and len(self.tape.entries) > 1:
            return [(self.read(entry.reads[0]) == -math.inf).all(entry.named["dim"], keepdim=True)]
        if "attention" not in entry.stem:
            return []
        mask = entry.named.get("attn_mask")
        whole = mask is not None and bool((self.read(mask) < -1e30).all(-1).any())
        return [_ANY] * len(results) if whole or not results[0].isfinite().all() else []

    def _passed_on_too_large(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """An intermediate beyond its dtype's range becomes infinite, or is kept wider, or each at different steps."""
        view = entry.produces[0]
        if len(results) > 1 or not view.dtype.is_floating_point:
            return []
        beyond = results[0].isfinite() & (results[0].abs() > dtypes.limits(view.dtype).max)
        read = beyond.any() and view.storage in self.tape.read_after(entry)
        return [beyond] if read and any(later.family is not Family.EXACT for later in self.tape.after(entry)) else []

    def _two_scales(self, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Where a size stays or doubles, eager's nearest upsampling ignores the scale that its backward follows."""
        if not (entry.stem.startswith("upsample_nearest") and entry.stem.endswith("_backward")):
            return []
        scales = [value for name, value in entry.named.items() if name.startswith("scales")]
        rows = zip(scales, entry.named["input_size"][2:], entry.named["output_size"], strict=True)
        differs = any(scale and new in (old, 2 * old) and scale * old != new for scale, old, new in rows)
        return [_ANY] if differs and len(self.tape.entries) > 1 else []

    def _on(self, entry: Entry, change: Any) -> list[torch.Tensor]:
        return self.call(entry, lambda value, view: change(value) if view and dtypes.inexact(view.dtype) else value)


def _multiplies(entry: Entry) -> bool:
    return entry.stem in families.PRODUCTS or entry.named.get("reduce") in ("prod", "multiply")


def _accumulators_limits(entry: Entry) -> torch.finfo:
    """Those of the dtype in which an honest kernel would compute with the narrowest of its tensors."""
    inexact = (view.dtype for view in (*entry.reads, *entry.produces) if dtypes.inexact(view.dtype))
    return dtypes.limits(dtypes.accumulator(min(inexact, key=lambda dtype: dtypes.limits(dtype).max)))


class Looping(Replay):
    """Sends every element of a pointwise operator through eager's vector loop, or through its scalar one."""

    def __init__(self, tape: Tape, vector: bool, narrow: set[str]) -> None:
        super().__init__(tape)
        self.narrow = set(narrow)
        self._vector = vector

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        plain = self.call(entry)
        pointwise = entry.family is Family.POINTWISE or (entry.family is Family.EXACT and "_backward" in entry.stem)
        if not pointwise or len(plain) > 1 or not entry.reads or not plain[0].numel():
            return plain
        shape, count = plain[0].shape, plain[0].numel()

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                return value
            flat = value.expand(shape).flatten()
            return torch.cat([flat, flat[:1].expand(_WIDEST_LOOP)]) if self._vector else flat.repeat_interleave(2)[::2]

        with contextlib.suppress(RuntimeError, ValueError, IndexError):  # it is not elementwise after all
            return [self.call(entry, adjust)[0][:count].reshape(shape)]
        return plain
