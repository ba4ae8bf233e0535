"""A corpus: records, looked up by operator and narrowed by model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol

from difftest.core.errors import unknown
from difftest.core.record import Record, Subgraph


class Section(Protocol):
    """One operator's records from one file. They need not be parsed until they are asked for."""

    @property
    def op(self) -> str: ...

    @property
    def models(self) -> frozenset[str]: ...

    def records(self) -> Sequence[Record]: ...


@dataclass(frozen=True, slots=True)
class _Parsed:
    op: str
    models: frozenset[str]
    parsed: tuple[Record, ...]

    def records(self) -> Sequence[Record]:
        return self.parsed


def sections_of(records: Iterable[Record]) -> list[Section]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.op, []).append(record)
    return [_Parsed(op, frozenset(r.model for r in group), tuple(group)) for op, group in groups.items()]


class Corpus:
    """Immutable. Records come by operator name, then in the order of their files."""

    def __init__(
        self,
        sections: Iterable[Section] = (),
        only: frozenset[str] | None = None,
        subgraphs: Callable[[], Sequence[Subgraph]] = tuple,
    ) -> None:
        """`subgraphs` is called when they are first asked for."""
        self._read_subgraphs = subgraphs
        self._subgraphs: tuple[Subgraph, ...] | None = None
        self._sections: dict[str, list[Section]] = {}
        models: set[str] = set()
        for section in sections:
            kept = section.models if only is None else section.models & only
            if kept:
                self._sections.setdefault(section.op, []).append(section)
                models |= kept
        self._models = frozenset(models)
        self._records: dict[str, tuple[Record, ...]] = {}
        self.operators: tuple[str, ...] = tuple(sorted(self._sections))
        self.models: tuple[str, ...] = tuple(sorted(models))

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Corpus":
        return cls(sections_of(records))

    def plus(self, records: Iterable[Record]) -> "Corpus":
        added = sections_of(records)
        kept = (section for sections in self._sections.values() for section in sections)
        models = self._models.union(*(section.models for section in added))
        return Corpus([*kept, *added], models, self._read_subgraphs)

    def records(self, op: str) -> Sequence[Record]:
        """Empty for an operator that no model here calls."""
        if op not in self._records:
            found = (record for section in self._sections.get(op, ()) for record in section.records())
            self._records[op] = tuple(record for record in found if record.model in self._models)
        return self._records[op]

    def subgraphs(self) -> Sequence[Subgraph]:
        """Only recordings hold any: traces and tables do not say which call feeds which."""
        if self._subgraphs is None:
            self._subgraphs = tuple(one for one in self._read_subgraphs() if one.model in self._models)
        return self._subgraphs

    def models_of(self, op: str) -> tuple[str, ...]:
        found = {model for section in self._sections.get(op, ()) for model in section.models}
        return tuple(sorted(found & self._models))

    def of_models(self, globs: str | Iterable[str]) -> "Corpus":
        """What the matching models call. Case and a prefix such as `HuggingFace/` are optional."""
        chosen: set[str] = set()
        for glob in [globs] if isinstance(globs, str) else globs:
            matched = [model for model in self.models if _matches(model, glob)]
            if not matched:
                names = self.models if "/" in glob else sorted({_short(model) for model in self.models})
                raise unknown("model", glob, names, "`difftest corpus` lists the models.")
            chosen.update(matched)
        if not chosen:
            return self
        sections = (section for group in self._sections.values() for section in group)
        return Corpus(sections, frozenset(chosen), self._read_subgraphs)

    def __iter__(self) -> Iterator[Record]:
        for op in self.operators:
            yield from self.records(op)

    def __len__(self) -> int:
        return sum(len(self.records(op)) for op in self.operators)

    def __bool__(self) -> bool:
        return bool(self._sections)  # without this, `if corpus:` would parse every record

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_records": {}, "_subgraphs": None}  # parsing again is quicker than unpickling

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.models)} models and {len(self.operators)} operators>"


def _short(model: str) -> str:
    return model.partition("/")[2] or model


def _matches(model: str, glob: str) -> bool:
    return any(name == glob or fnmatchcase(name.casefold(), glob.casefold()) for name in (model, _short(model)))
