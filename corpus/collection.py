"""A corpus: records, looked up by operator and narrowed by model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from difftest.core.errors import unknown
from difftest.core.record import Record, Subgraph


@dataclass(frozen=True, slots=True)
class Section:
    """Some of one operator's records. `records` is a function, so that parsing can wait until they are needed."""

    op: str
    models: frozenset[str]
    records: Callable[[], Sequence[Record]]


def sections_of(records: Iterable[Record]) -> list[Section]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.op, []).append(record)
    return [Section(op, frozenset(r.model for r in group), partial(tuple, group)) for op, group in groups.items()]


class Corpus:
    """The immutable records that `load` returns and generators start from, ordered by operator and then by file."""

    def __init__(
        self,
        sections: Iterable[Section] = (),
        only: frozenset[str] | None = None,
        subgraphs: Callable[[], Sequence[Subgraph]] = tuple,
    ) -> None:
        """`only` names the models to keep. `subgraphs` is not called until subgraphs are asked for."""
        self._read_subgraphs = subgraphs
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

    def plus(self, records: Iterable[Record]) -> "Corpus":
        added = sections_of(records)
        kept = (section for sections in self._sections.values() for section in sections)
        models = self._models.union(*(section.models for section in added))
        return Corpus([*kept, *added], models, self._read_subgraphs)

    def records(self, op: str) -> Sequence[Record]:
        """The operator's records, which are none if no model here calls it."""
        if op not in self._records:
            found = (record for section in self._sections.get(op, ()) for record in section.records())
            self._records[op] = tuple(record for record in found if record.model in self._models)
        return self._records[op]

    def subgraphs(self) -> Sequence[Subgraph]:
        """Only recordings hold any: traces and tables do not say which call feeds which."""
        return tuple(subgraph for subgraph in self._read_subgraphs() if subgraph.model in self._models)

    def models_of(self, op: str) -> tuple[str, ...]:
        found = {model for section in self._sections.get(op, ()) for model in section.models}
        return tuple(sorted(found & self._models))

    def of_models(self, globs: str | Iterable[str]) -> "Corpus":
        """The corpus of the matching models. Case and a prefix such as `HuggingFace/` are optional."""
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
        return {**vars(self), "_records": {}}  # parsing again is quicker than unpickling

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.models)} models and {len(self.operators)} operators>"


def _short(model: str) -> str:
    return model.partition("/")[2] or model


def _matches(model: str, glob: str) -> bool:
    return any(name == glob or fnmatchcase(name.casefold(), glob.casefold()) for name in (model, _short(model)))
