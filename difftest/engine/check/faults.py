"""What `check` and `compare` say when a call poisons the device of the user's own process, which ends their search."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from difftest.core.errors import Mismatch, UsageError
from difftest.core.runtime.accelerators import Poisoned
from difftest.core.text.printable import printable
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import Verdict
from difftest.engine.check import conclusions
from difftest.engine.execution.heartbeat import Reading, Stage
from difftest.engine.execution.trials import ONES, Trial
from difftest.engine.triage import investigation
from difftest.engine.workers.client import DeviceLost, ExecutorClient
from difftest.engine.workers.sandbox import Died
from difftest.strategies.generators import Drawn

POISONED = (
    "The device can run nothing more in this process. A campaign survives such a fault, and reduces it: "
    "difftest run --backend FILE.py:NAME --device DEVICE"
)


@contextlib.contextmanager
def reported(
    connect: Callable[[], contextlib.AbstractContextManager[ExecutorClient]], tolerances: Tolerances, root: Path
) -> Iterator[None]:
    """Turns the fault into an error that shows the call. A finding is written under `root`."""
    __tracebackhide__ = True
    try:
        yield
    except (DeviceLost, Poisoned) as fault:
        with connect() as client:
            lost = fault if isinstance(fault, DeviceLost) else _traced(client, fault)
            error = _error(client, lost, tolerances, root)
        error.add_note(POISONED)
        raise error from None


def _traced(client: ExecutorClient, fault: Poisoned) -> DeviceLost:
    """For a fault that eager met while its dtypes were being learnt."""
    tried = [Trial.of(Drawn(fault.probe.ops[0], fault.probe), [ONES])] if fault.probe else []
    death = Died.poisoned(fault, Reading(Stage.EAGER, 0, 0, 0.0))
    return client.lost(death, tried) if tried else DeviceLost(Verdict("invalid", message=str(death)), [])


def _error(client: ExecutorClient, lost: DeviceLost, tolerances: Tolerances, root: Path) -> Exception:
    if lost.failure is None:  # it was not the backend's, or was not traced to one call
        text = printable("\n".join([lost.verdict.message, *(f"  {'call':<10}{call}" for call in lost.calls)]))
        return Mismatch(text, "crash") if lost.verdict.status == "fail" else UsageError(text)
    finding = investigation.draft(client.backend, lost.failure)
    finding = finding.with_observed(setup=client.description.setup, environment=client.description.environment)
    finding = investigation.with_reproducer(client, finding, try_out=False)
    return conclusions.mismatch(finding, Counter(), tolerances, root)
