"""The verdict on a quantised model. Its outputs are far beyond rounding, so each layer's noise decides."""

import math
from dataclasses import replace

import torch

from difftest.backends.onnx import quantised as onnx_files
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Case, Values
from difftest.core.layers import Layer, decibels, figure
from difftest.core.quantisation import Format, Scheme, coarsest
from difftest.core.runtime.time_limit import TimeIsUp
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import Cause, Evidence, Verdict
from difftest.engine.model.clock import OUT_OF_TIME, Clock
from difftest.engine.model.layers import judging, matching, observing
from difftest.engine.model.layers.recording import NoLayers, Recording, Seen
from difftest.engine.model.quantised import modules
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.sandbox import OutOfTime
from difftest.oracles.budget import layers
from difftest.oracles.budget.quantised import Noise

# Where quantisation explains more noise than this, a gross fault would not show.
_WIDE = 0.7
# Two honest runs of one quantised model round differently, but lose about as much.
_AS_UNOPTIMISED = 3.0
_CLIPPED = 0.9  # of the largest value. It only words the cause, and decides no verdict


def scheme_of(tested: object, tolerances: Tolerances) -> Scheme | None:
    """How a file, or a module that is held to another, is quantised. None if the user's own tolerances decide."""
    if tolerances.oracle or tolerances.flat:
        return None
    if isinstance(tested, OnnxFile):
        return onnx_files.scheme(tested.path)
    return modules.scheme(tested) if isinstance(tested, torch.nn.Module) else None


def is_open(whole: Verdict) -> bool:
    """Whether quantisation could be all that is wrong with the whole, or its layers could say where it is."""
    return whole.status in ("pass", "undecided") or whole.kind in ("value", "nonfinite")


def judged(
    client: ExecutorClient,
    tested: object,
    scheme: Scheme,
    case: Case,
    values: Values,
    whole: Verdict,
    tolerances: Tolerances,
    device: torch.device,
    clock: Clock,
) -> Verdict:
    """`case` is one call of the model in floats, and `whole` the verdict that rounding alone gives."""
    clock.say(f"it is quantised ({scheme}); comparing it layer by layer")
    try:
        with clock.limited():
            recording = Recording(case, values, device, None, whole.absent)
            return _Layers(recording, scheme, tolerances).verdict(client, tested, case, values, whole)
    except NoLayers as error:
        return _unsettled(whole, scheme, str(error))
    except (TimeIsUp, OutOfTime):
        return _unsettled(whole, scheme, OUT_OF_TIME)


def _unsettled(whole: Verdict, scheme: Scheme, why: str) -> Verdict:
    if whole.kind == "nonfinite":
        return whole
    return _restated(whole, "undecided", f"it is quantised ({scheme}), which only its layers can settle, but {why}")


def _restated(whole: Verdict, status: str, message: str) -> Verdict:
    """Without what the budget for rounding made of it."""
    kind = "value" if status == "fail" else ""
    return replace(whole, status=status, kind=kind, message=message, evidence=Evidence(), excused=0.0)


class _Layers:
    """Judges one call of a quantised file or module, layer by layer."""

    def __init__(self, recording: Recording, scheme: Scheme, tolerances: Tolerances) -> None:
        self._recording, self._scheme, self._tolerances = recording, scheme, tolerances
        self._weights = _weights(recording, scheme)
        self._noises: dict[int, Noise | None] = {}
        self._names: dict[int, str] = {}  # of a file's tensors, by their address

    def verdict(self, client: ExecutorClient, tested: object, case: Case, values: Values, whole: Verdict) -> Verdict:
        """Raises `NoLayers` if they cannot be found."""
        seen = self._observed(client, tested, case, values)
        rows = judging.table(self._recording, seen, self._tolerances, accuse=False)
        if not rows:
            raise NoLayers("none of its layers was found in what was tested")
        for index, row in rows.items():
            rows[index] = self._judged(index, row, seen, judging.may_accuse_more(rows))
        whole = replace(whole, layers=tuple(rows.values()))
        if wrong := [index for index, row in rows.items() if row.wrong]:
            cause = Cause(rows[wrong[0]].module, rows=tuple(self._evidence(wrong[0], rows[wrong[0]], seen)))
            message = f"it is quantised ({self._scheme}), but that does not explain {rows[wrong[0]].name}"
            return replace(whole if whole.kind == "nonfinite" else _restated(whole, "fail", message), cause=cause)
        return whole if whole.kind == "nonfinite" else self._without_fault(whole, rows)

    def _observed(self, client: ExecutorClient, tested: object, case: Case, values: Values) -> Seen:
        if isinstance(tested, torch.nn.Module):
            return observing.of_module(client, self._recording, case, values, tested)
        pool = observing.tensors_of_file(client, case, values)
        self._names = {tensor.data_ptr(): name for name, tensor in pool.named.items()}
        seen = matching.matched(self._recording, pool, self._allowed)
        # A range that starts at zero does the work of a ReLU. The tensor is then the later layer's alone.
        latest = {tensor.data_ptr(): index for index, tensor in seen.items()}
        if len(latest) < len(seen):
            self._noises.clear()
        return {index: seen[index] for index in sorted(latest.values())}

    def _allowed(self, index: int, seen: Seen) -> float:
        noise = self._noise(index, seen)
        return noise.limit if noise else 0.0

    def _noise(self, index: int, seen: Seen, thorough: bool = False) -> Noise | None:
        if thorough or index not in self._noises:
            recording, view = self._recording, self._recording.taps[index].view
            tape, expected = recording.cut(index, seen), recording.in_float64(index, seen)
            slack = self._tolerances.terms(view.dtype).slack
            noise = Noise.of(tape, view, expected, self._scheme, self._weights, slack, thorough)
            self._noises[index] = noise and noise.with_rounding(recording.on_eager(index, seen))
        return self._noises[index]

    def _judged(self, index: int, row: Layer, seen: Seen, accuse: bool) -> Layer:
        """A layer in which nothing is quantised is held to rounding, as in any model."""
        recording, view = self._recording, self._recording.taps[index].view
        noise = self._noise(index, seen)
        if noise is None:
            if not (row.suspect and accuse):
                return row
            terms, eager = self._tolerances.terms(view.dtype), recording.on_eager(index, seen)
            limit, wrong = layers.assess(recording.cut(index, seen), view, seen[index], eager, terms)
            return replace(row, limit=limit, wrong=wrong)
        if accuse and noise.is_exceeded(seen[index]):
            noise = self._noise(index, seen, thorough=True) or noise
        wrong = noise.is_exceeded(seen[index])
        return replace(row, quantisation=noise.usual, limit=noise.limit, suspect=wrong, wrong=wrong)

    def _evidence(self, index: int, row: Layer, seen: Seen) -> list[tuple[str, str]]:
        rows, noise, actual = [("layer", row.name)], self._noises[index], seen[index]
        if noise is None:
            adds = f"a relative error of {figure(row.added)} to its own inputs, though nothing in it is quantised"
            rows.append(("adds", f"{adds}; rounding explains up to {figure(row.limit or 0.0)}"))
        else:
            ratio = f"{decibels(row.added)} dB on its own inputs; quantisation gives about {decibels(noise.usual)} dB"
            rows.append(("SNR", f"{ratio}, and explains down to {decibels(noise.limit)} dB"))
            if part := noise.worst_slice(actual):
                where = ", ".join(str(part.index) if dim == part.dim else ":" for dim in range(actual.dim()))
                rows.append(
                    ("", f"{decibels(part.noise)} dB in [{where}], where it explains {decibels(part.limit)} dB")
                )
            most, wanted = (float(side.abs().max()) for side in (actual, noise.expected))
            if factors := noise.factors(actual):
                rows.append(("like", _as_scales(factors, noise.expected.shape[noise.channels])))
            elif self._scheme.calibrated and most < _CLIPPED * wanted:
                rows.append(
                    ("like", f"too narrow a range: its values end at {most:.3g}, and should reach {wanted:.3g}")
                )
        if name := self._names.get(actual.data_ptr()):
            rows.append(("there", f"the file's {name}"))
        return rows

    def _without_fault(self, whole: Verdict, rows: dict[int, Layer]) -> Verdict:
        recording, scheme = self._recording, self._scheme
        ends = recording.ends
        if not set(ends) <= rows.keys():
            return _unsettled(whole, scheme, "the layers that were found do not lead to its outputs")
        own = max((rows[index].backend.noise for index in ends), default=math.inf)
        run = max((row.backend.noise for row in whole.accuracy if row.backend and not row.of_state), default=0.0)
        if whole.status == "fail" and run > _AS_UNOPTIMISED * own:
            message = f"its layers are right when they are run apart, and give its outputs {decibels(own)} dB"
            blame = ("blame", "the runtime's optimiser, or the kernels that it chooses")
            verdict = _restated(whole, "fail", f"{message}; run as a whole, they have {decibels(run)} dB")
            return replace(verdict, cause=Cause(rows=(blame,)))
        limits = [row.limit for row in rows.values() if row.quantisation is not None and row.limit is not None]
        wide = sum(not limit < _WIDE for limit in limits)
        if 2 * wide >= len(limits):
            why = f"in {wide} of {len(limits)} it could explain almost any result" if limits else "none seems quantised"
            return _unsettled(whole, scheme, why)
        notes = ["a pass says that it was quantised correctly, not that what is left is enough for your task"]
        if wide:
            notes.append(f"in {wide} of the quantised layers, quantisation could explain almost any result")
        if recording.discrete:
            notes.append("not judged: its outputs that are integers or booleans, which any noise may change")
        outputs = f"; its outputs have a signal-to-noise ratio of {decibels(run)} dB" if ends else ""
        verdict = _restated(whole, "pass", f"quantisation ({scheme}) explains the noise of every layer{outputs}")
        return replace(verdict, notes=(*notes, *whole.notes))


def _weights(recording: Recording, scheme: Scheme) -> dict[int, Format]:
    """The format of each of the tape's storages that may hold a quantised weight."""
    held = {tensor.numel() for tensor in (*recording.model.parameters(), *recording.model.buffers())}
    # Where some were merged or padded on their way, sizes do not tell which of the rest are quantised.
    strays = [format for elements, format in scheme.weights.items() if elements not in held]
    found = {}
    for storage, data in recording.tape.initial.items():
        if data.is_floating_point() and len(data) in held and (len(data) in scheme.weights or strays):
            found[storage] = scheme.weights.get(len(data)) or coarsest(strays)
    return found


def _as_scales(factors: dict[int, float], channels: int) -> str:
    ordered = sorted(factors.values())
    low, middle, high = (ordered[round(share * (len(ordered) - 1))] for share in (0.1, 0.5, 0.9))
    which = f"channel {min(factors)} is" if len(factors) == 1 else f"{len(factors)} of {channels} channels are"
    if high - low <= abs(middle - 1) / 2:
        return f"a wrong scale: {which} {middle:.2f} times what is right"
    return f"scales in the wrong order: {which} from {ordered[0]:.2f} to {ordered[-1]:.2f} times what is right"
