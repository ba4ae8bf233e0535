"""A campaign's settings, checked before anything is written, and the labs and schedules that they stand for."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import psutil
import torch

from difftest import corpus as corpora
from difftest import oracles
from difftest.backends import registry
from difftest.backends.base import Backend
from difftest.core import literals, loading
from difftest.core.case import PROGRAMS
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.leeway import Leeway
from difftest.core.record import TensorSpec
from difftest.core.summary import BackendInfo, Summary
from difftest.engine import devices, stored
from difftest.engine.lab import Lab
from difftest.engine.sandbox import Limits, Sandbox
from difftest.engine.schedule import Schedule
from difftest.engine.tasks import Worker
from difftest.engine.tickets import Ticket
from difftest.semantics import operators
from difftest.strategies import catalogue, patterns, public
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Generator
from difftest.strategies.programs import Programs

# Judging holds a tensor in float64 several times over, beside a few dozen replays' running extremes.
_BYTES_PER_ELEMENT = 400


@dataclass(frozen=True)
class Settings:
    """Plain data, so that it can be sent to a worker and stored in a report."""

    backends: tuple[str, ...] = ("compiled", "onnx")
    ops: tuple[str, ...] = ()
    excluded_ops: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    corpus: tuple[str, ...] = ()
    device: str = "cpu"
    imports: tuple[str, ...] = ()
    time: float | None = None
    cases: int | None = None
    seed: int = 0
    min_calls: int = 1
    max_calls: int = 1
    timeout: float = 30.0
    memory: int = 0  # bytes for one worker; 0 shares out the machine's
    jobs: int = 1
    full_size: bool = False
    shard: tuple[int, int] = (0, 1)
    known: tuple[str, ...] | None = None  # folders; None for the shipped findings
    baseline: str = ""  # an earlier report
    scheduler: str = ""  # the address of a Dask scheduler
    leeway: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the arguments of `Leeway.of`

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Settings":
        fields: dict[str, Any] = {k: tuple(value) if isinstance(value, list) else value for k, value in data.items()}
        return cls(**fields)

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory or max(psutil.virtual_memory().total * 3 // (4 * self.jobs), 2 << 30))


class Plan:
    """Raises `UsageError` for whatever is wrong with the settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # With a pool of compilers for each worker, a campaign would take cores that it was not given.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        loading.import_modules(settings.imports)
        self.device = devices.parse(settings.device)
        self.leeway = Leeway.of(**settings.leeway)
        self.scope = public.scope(settings.dtypes or None, settings.layouts or None)
        self.specs = {registry.load(spec).name: spec for spec in settings.backends}
        self.backends = {name: registry.load(spec) for name, spec in self.specs.items()}
        own = [record for backend in self.backends.values() for record in backend.records()]
        self.corpus = corpora.load(settings.corpus).plus(own).of_models(settings.models)
        self.left_out: list[str] = []
        self.ops = self._operators()
        for backend in self.backends.values():
            backend.prepare(self.device)

    def _operators(self) -> dict[str, list[str]]:
        settings, known = self.settings, catalogue.names(self.corpus)
        own = {op for backend in self.backends.values() for op in backend.operators() or ()}
        chosen = catalogue.select(sorted({*known, *own}), settings.ops, settings.excluded_ops)
        if settings.models or settings.full_size:
            called = set(self.corpus.operators)
            chosen = [op for op in chosen if op in called]
            if (missing := sorted(called - set(known))) and not settings.ops:
                self.left_out.append(f"operators in the corpus that have no rule: {', '.join(missing)}")
        ops = {}
        for name, backend in self.backends.items():
            has = backend.operators()
            ops[name] = [op for op in chosen if has is None or op in has]
            for op in ops[name]:
                catalogue.generator(op, self.corpus, self.scope)
            if settings.dtypes:
                ops[name] = [op for op in ops[name] if catalogue.generator(op, self.corpus, self.scope).dtypes()]
            if settings.max_calls > 1 and ops[name] and not any(map(patterns.kind_of, ops[name])):
                raise UsageError(f"--max-calls: programs call none of the operators that are left to test on {name}")
            if not ops[name]:
                only = "" if has is None else f" It has kernels for {', '.join(has)}."
                raise UsageError(
                    f"no operator is left to test on {name} with these operators, models and dtypes.{only}"
                )
        return ops

    def known(self) -> list[Finding]:
        if self.settings.known is None:
            return list(shipped_findings())
        return [finding for folder in self.settings.known for finding in stored.load_all(Path(folder))]

    def labs(self) -> dict[str, Lab]:
        return {name: self._lab(name, backend) for name, backend in self.backends.items()}

    def _lab(self, name: str, backend: Backend) -> Lab:
        scope = scope_for(backend, self.scope)
        imports = [str(Path(one).resolve()) if one.endswith(".py") else one for one in self.settings.imports]
        setup = {"spec": registry.portable(self.specs[name]), "imports": imports}

        def generator(op: str) -> Generator:
            if op == PROGRAMS:
                return Programs(scope, self.corpus, self.settings.max_calls, self.ops[name], self.settings.min_calls)
            return catalogue.generator(op, self.corpus, scope)

        return Lab(backend, self.device, self.leeway, generator, self.settings.seed, setup)

    def summary(self) -> Summary:
        packages = [package for backend in self.backends.values() for package in backend.packages]
        infos = [info(backend, self.ops[name]) for name, backend in self.backends.items()]
        summary = Summary(self.settings.to_json(), devices.environment(self.device, packages), infos)
        summary.left_out = self.left_out
        return summary

    def schedules(self, summary: Summary) -> dict[str, Schedule]:
        settings, found = self.settings, {}
        for name, backend in self.backends.items():
            records = self._records(self.ops[name], summary.left_out) if settings.full_size else None
            cursor = summary.cursors.get(name, 0)
            found[name] = Schedule(
                self.ops[name],
                backend.traits,
                settings.seed,
                settings.cases,
                settings.shard,
                records,
                cursor,
                programs=settings.max_calls > 1,
                singles=settings.min_calls == 1,
            )
            found[name].ahead.update(summary.ahead.get(name, ()))
        return found

    def _records(self, ops: list[str], left_out: list[str]) -> list[Ticket]:
        """Distinct records that fit in memory, the smallest of each operator first."""
        most, tickets = self.settings.limits.memory // _BYTES_PER_ELEMENT, []
        for op in ops:
            sizes = {}
            for index, record in enumerate(self.corpus.records(op)):
                leaves = literals.leaves((record.args, [value for _, value in record.kwargs]))
                specs = [leaf for leaf in leaves if isinstance(leaf, TensorSpec)]
                if not self.settings.dtypes or any(spec.dtype in self.scope.dtypes for spec in specs):
                    sizes[repr((record.args, record.kwargs))] = (sum(spec.elements for spec in specs), index)
            fitting = sorted(pair for pair in sizes.values() if pair[0] <= most)
            tickets += [
                (rank, Ticket(op, index, "record")) for rank, (_, index) in enumerate(fitting[: self.settings.cases])
            ]
            note = f"{len(sizes) - len(fitting)} of {len(sizes)} records of {op}: "
            note += f"over {most:,} elements, the most that --memory allows"
            if len(fitting) < len(sizes) and note not in left_out:
                left_out.append(note)
        return [ticket for _, ticket in sorted(tickets, key=lambda pair: pair[0])]


def scope_for(backend: Backend, scope: Scope) -> Scope:
    """Nothing is drawn that the backend could not show."""
    layouts = scope.layouts if backend.traits.strides else scope.layouts & {"contiguous", "shared"}
    return dataclasses.replace(scope, layouts=layouts, gradients=backend.traits.gradients)


def info(backend: Backend, ops: list[str]) -> BackendInfo:
    return BackendInfo(backend.name, ops, repr(backend), oracles.not_tested(backend.traits), list(backend.notes()))


def shipped_folder() -> Path:
    return Path(str(resources.files("difftest.corpus"))) / "known"


@functools.cache
def shipped_findings() -> tuple[Finding, ...]:
    return tuple(one for one in stored.load_all(shipped_folder()) if all(map(operators.exists, one.ops)))


@functools.cache
def plan(settings: Settings) -> Plan:
    """Cached, so that forked workers inherit it and only spawned ones work it out again."""
    return Plan(settings)


def _labs(settings: Settings) -> dict[str, Lab]:
    return plan(settings).labs()


def worker(settings: Settings, scratch: Path, number: int) -> Worker:
    labs = functools.partial(_labs, settings)
    return Worker(
        Sandbox(labs, torch.device(settings.device), scratch.resolve() / str(number), settings.limits, number)
    )
