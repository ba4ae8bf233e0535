"""What `difftest corpus` prints: a corpus by operator and by model, then its totals."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rich.console import Console
from rich.text import Text

from difftest.core import dtypes, strides
from difftest.core.record import Record, TensorSpec
from difftest.core.text.literals import leaves
from difftest.corpus import Corpus
from difftest.corpus.readers import fields
from difftest.report.overview import count

_ROW = "{:>9} {:>8} {:>9}  {:16} {}"
_NAMED = 3  # dtypes in a row, the commonest first; more would push the table past a terminal's width


@dataclass
class _Tally:
    """The counts for one operator, one model or the whole corpus."""

    records: int = 0
    calls: int = 0
    operators: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    dtypes: Counter[str] = field(default_factory=Counter)

    def add(self, record: Record, names: list[str]) -> None:
        self.records += 1
        self.calls += record.count
        self.operators.add(record.op)
        self.models.add(record.model)
        self.dtypes.update(names)


def show(corpus: Corpus, console: Console) -> None:
    total = _Tally()
    by_operator: defaultdict[str, _Tally] = defaultdict(_Tally)
    by_model: defaultdict[str, _Tally] = defaultdict(_Tally)
    layouts: Counter[str] = Counter()
    dynamic = 0
    for record in corpus:
        tensors = [leaf for leaf in leaves((record.args, record.kwargs)) if isinstance(leaf, TensorSpec)]
        names = sorted({dtypes.name(tensor.dtype) for tensor in tensors})
        for tally in (total, by_operator[record.op], by_model[record.model]):
            tally.add(record, names)
        layouts.update(sorted({name for t in tensors for name in strides.layouts(t.sizes, t.strides)}))
        dynamic += any(tensor.dynamic for tensor in tensors)

    _list(console, "Models", "Operator", {op: (len(t.models), t) for op, t in by_operator.items()})
    _list(console, "Operators", "Model", {model: (len(t.operators), t) for model, t in by_model.items()})
    # Last, where they stay on the screen after hundreds of rows.
    sizes = {"model": len(by_model), "operator": len(by_operator), "record": total.records}
    summary = ", ".join(count(number, noun) for noun, number in sizes.items())
    console.print(Text(f"{summary} of {count(total.calls, 'call')}", style="bold"))
    console.print(Text(f"Records by dtype: {_ranking(total.dtypes)}"))
    console.print(Text(f"Records by layout: {_ranking(layouts)}"))
    console.print(Text(f"Records with a dynamic dimension: {dynamic:,}"))


def _list(console: Console, other: str, subject: str, rows: dict[str, tuple[int, _Tally]]) -> None:
    """Names come last and are never broken, since users copy them into --op and --model."""
    console.print(Text(_ROW.format(other, "Records", "Calls", "Dtypes", subject), style="bold"))
    for name, (others, tally) in sorted(rows.items()):
        common = [fields.abbreviation(fields.dtype(dtype)) for dtype, _ in tally.dtypes.most_common(_NAMED)]
        if len(tally.dtypes) > _NAMED:
            common.append(f"+{len(tally.dtypes) - _NAMED}")
        numbers = (f"{number:,}" for number in (others, tally.records, tally.calls))
        printable = name if name.isprintable() else repr(name)
        console.print(Text(_ROW.format(*numbers, " ".join(common), printable)), soft_wrap=True)
    console.print()


def _ranking(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in counts.most_common()) or "none"
