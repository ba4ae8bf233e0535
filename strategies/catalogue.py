"""Which operators can be generated, and the generator for each."""

import fnmatch
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from difftest.core.errors import UsageError, unknown
from difftest.core.text import spellings
from difftest.corpus import Corpus
from difftest.semantics import names as operator_names
from difftest.semantics import operators
from difftest.strategies import rules
from difftest.strategies.draw import Scope
from difftest.strategies.examples import FromExamples
from difftest.strategies.generators import Generator


def names(corpus: Corpus) -> list[str]:
    """Operators with a rule, and those of other libraries that the corpus has records of.

    An ATen operator without a rule is generalised from its records only when it is asked for by name, since
    nothing then keeps its values valid.
    """
    recorded = (op for op in corpus.operators if not op.startswith("aten.") and operators.exists(op))
    return sorted({*rules.table(), *recorded})


def generator(op: str, corpus: Corpus, scope: Scope) -> Generator:
    operators.resolve(op)
    records = functools.cache(functools.partial(corpus.records, op))
    if rules.find(op) is not None:
        return Generator(op, scope, records)
    if op not in corpus.operators:
        raise UsageError(
            f"{op} has no rule, and the corpus has no record of it. Give example inputs to difftest.check, "
            "or record a model that calls it with difftest.record and pass that as the corpus."
        )
    return FromExamples.of_records(op, scope, records)


def matching(glob: str, known: Iterable[str]) -> list[str]:
    """`amin`, `aten::amin`, `torch.amin` and `aten.amin.default` all match the last; so do globs of each."""
    glob, known = spellings.operator(glob), list(known)
    # The strictest reading that matches anything wins: exact case before any case, a namespace before none.
    folds: list[Callable[[str], str]] = [str, str.lower]
    for fold, qualified, form in itertools.product(folds, (True, False), (glob, f"{glob}.*")):
        spelled = {op: op if qualified else op.partition(".")[2] for op in known}
        if found := [op for op in known if fnmatch.fnmatchcase(fold(spelled[op]), fold(form))]:
            return found
    return []


def select(known: Sequence[str], globs: Sequence[str], excluded: Sequence[str]) -> list[str]:
    def expand(glob: str) -> list[str]:
        found = matching(glob, known) or operator_names.overloads(glob)
        if not found:
            glob = spellings.operator(glob)
            short = glob.removeprefix("aten.")
            full = glob if "." in short else f"aten.{short}.default"
            raise unknown("operator", full, known, "`difftest ops` lists them.")
        return found

    globs, excluded = spellings.split(globs), spellings.split(excluded)
    chosen = {op for glob in globs for op in expand(glob)} if globs else set(known)
    return sorted(chosen - {op for glob in excluded for op in expand(glob)})
