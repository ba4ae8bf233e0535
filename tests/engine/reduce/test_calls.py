"""Programs that fail for one cause are cut down to the same calls."""

import torch

from difftest import corpus
from difftest.backends import Backend
from difftest.core.case import PROGRAMS
from difftest.core.text import source
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.triage import investigation
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import InProcess
from difftest.semantics import operators
from difftest.strategies import public
from difftest.strategies.program.programs import Programs


class CopiesForSelect(Backend):
    """Its `select` gives a copy once the program writes, so any write through that view is lost."""

    name = "copies"
    traits = Traits(batch=8, value_sets=3, gradients=False)

    def build_one(self, job, device):
        copying = {"aten.select.int": torch.select_copy} if any(map(operators.writes, job.case.ops)) else {}
        function = source.function([job.case], "cpu", lambda op: copying.get(op) or operators.callee(op))
        return lambda *arguments: function(*arguments)[0]


def test_a_call_that_only_has_to_write_is_replaced():
    programs = Programs(public.scope("float32", "contiguous", gradients=False), corpus.load(), 3)
    programs.kinds = ["memory"]
    executor = Executor(CopiesForSelect(), torch.device("cpu"), Tolerances(), lambda op: programs)
    client = ExecutorClient(InProcess(lambda: {"copies": executor}), "copies")
    results = dict(client.examine([CaseKey(PROGRAMS, index) for index in range(150)])).values()
    lost = [failure for result in results for failure in result.failures[:1] if failure.verdict.kind == "mutation"]
    stems = [investigation.isolate(client, failure).stem for failure in lost]
    assert len({failure.stem for failure in lost}) > 1
    assert set(stems) == {"select+write+program"}
