"""A model's table by layer on one backend, and the layer that it puts the blame on."""

from dataclasses import dataclass
from typing import Any

import torch

from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Case, Values
from difftest.core.layers import Layer, figure
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import Verdict
from difftest.engine.model.layers import judging, matching, observing
from difftest.engine.model.layers.recording import NoLayers, Recording, Seen
from difftest.engine.workers.client import ExecutorClient
from difftest.oracles.budget.layers import FAR_WORSE


@dataclass(frozen=True)
class Study:
    """What `Diagnosis` learns of a model's layers. `rows` and `seen` go by the index of a tap in the recording."""

    recording: Recording
    seen: Seen
    rows: dict[int, Layer]
    pool: matching.Pool | None = None  # all the tensors of a file

    @classmethod
    def of(
        cls,
        client: ExecutorClient,
        tested: Any,
        recording: Recording,
        case: Case,
        values: Values,
        tolerances: Tolerances,
        accuse: bool = True,
    ) -> "Study":
        """`tested` is the client's backend, or the module that it holds to the recorded one."""
        if len(recording.taps) < 2:
            raise NoLayers("it has no submodules that compute")
        pool = None
        if isinstance(tested, OnnxFile):
            pool = observing.tensors_of_file(client, case, values)
            seen = matching.matched(recording, pool)
        elif isinstance(tested, torch.nn.Module):
            seen = observing.of_module(client, recording, case, values, tested)
        else:
            seen = observing.of_build(client, recording, case, values)
        if not (rows := judging.table(recording, seen, tolerances, accuse)):
            raise NoLayers("none of its layers was found in what was tested")
        return cls(recording, seen, rows, pool)

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The rows, without the outputs that are only copies of earlier ones, as a cache's tensors are."""
        rows = self.rows.items()
        return tuple(row for at, row in rows if self.recording.taps[at].key[0] or row.added or row.eager_added)

    @property
    def first_wrong(self) -> int | None:
        return next((index for index, row in self.rows.items() if row.wrong), None)

    def clears(self, whole: Verdict) -> bool:
        """Whether every layer is honest, and they add up to all of the error that the whole has."""
        if not set(self.recording.ends) <= self.rows.keys() or any(row.wrong for row in self.rows.values()):
            return False
        own = max((self.rows[index].backend.absolute for index in self.recording.ends), default=0.0)
        outputs = (row.backend for row in whole.accuracy if row.backend and not row.of_state)
        return all(distance.absolute <= FAR_WORSE**0.5 * own for distance in outputs)

    def evidence(self, index: int) -> list[tuple[str, str]]:
        """Why a layer is wrong, as labelled lines."""
        row, others = self.rows[index], sum(row.suspect for other, row in self.rows.items() if other > index)
        adds = f"a relative error of {figure(row.added)} to its own inputs; eager adds "
        adds += f"{figure(row.eager_added)}, and rounding explains up to {figure(row.limit or 0.0)}"
        more = [("", f"later layers that are far worse than eager too: {others}")] if others else []
        return [("layer", row.name), ("adds", adds), *more]

    def paths(self, index: int) -> set[str]:
        """The modules whose code makes up a layer."""
        return {self.recording.taps[other].path for other in self.recording.merged(index, self.seen)}
