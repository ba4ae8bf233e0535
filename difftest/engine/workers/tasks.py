"""A task is one piece of a campaign's work, and a worker carries tasks out."""

import itertools
import logging
import math
import time
import traceback
from dataclasses import dataclass, field

from difftest.core.errors import UsageError
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.sandbox import InProcess, OutOfTime, Sandbox

_log = logging.getLogger(__name__)


@dataclass
class Task:
    """Made by the campaign or by triage. A worker fills in a subclass's results, and sends the task back."""

    backend: str
    number: int = field(default_factory=itertools.count().__next__, kw_only=True)
    # Filled in as it is handed out and carried out.
    seconds_left: float = field(default=math.inf, kw_only=True)
    seconds: float = field(default=0.0, kw_only=True)
    problem: str = field(default="", kw_only=True)  # a failure of difftest itself
    cut_short: bool = field(default=False, kw_only=True)
    lost: bool = field(default=False, kw_only=True)  # its worker went away

    @property
    def name(self) -> str:
        return type(self).__name__

    def perform(self, client: ExecutorClient) -> None:
        raise NotImplementedError


class Worker:
    """Carries out tasks through one sandbox."""

    def __init__(self, host: Sandbox | InProcess) -> None:
        self.host = host
        self._clients: dict[str, ExecutorClient] = {}

    def client(self, backend: str) -> ExecutorClient:
        return self._clients.setdefault(backend, ExecutorClient(self.host, backend))

    def perform(self, task: Task) -> Task:
        client, start = self.client(task.backend), time.monotonic()
        client.deadline = start + task.seconds_left
        try:
            task.perform(client)
        except OutOfTime:
            task.cut_short = True
        except UsageError:
            raise
        except Exception:
            if not self.host.protects:
                raise
            task.problem = traceback.format_exc()
        task.seconds = time.monotonic() - start
        _log.debug("%s on %s took %.2f seconds", task.name, task.backend, task.seconds)
        return task
