"""What a `check` tested: the summary that it returns, and that pytest's report shows."""

from collections import Counter
from dataclasses import dataclass, field

from difftest.core import dtypes
from difftest.core.summary import INTERPRETED
from difftest.core.text.printable import printable_line
from difftest.core.transform import DERIVATIVES
from difftest.core.verdict import STATUSES
from difftest.engine.execution.trials import Result
from difftest.report import overview

# Each band of sizes, by the largest in it.
_SIZES = {0: "empty", 16: "1-16", 256: "17-256", 4096: "257-4,096", 2**63: "over 4,096"}
_NOT_JUDGED = {"unsupported": "refused", "invalid": "invalid", "undecided": "undecided"}
_MOST_REASONS = 3


@dataclass(repr=False)
class CheckSummary:
    """What `difftest.check` returns. A call is one signature with one set of values, and only judged calls count."""

    subject: str
    seed: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of all calls, by status
    signatures: int = 0
    dtypes: Counter[str] = field(default_factory=Counter)  # calls that have an input of each dtype
    layouts: Counter[str] = field(default_factory=Counter)
    sizes: Counter[str] = field(default_factory=Counter)  # by the largest size of any input
    gradients: Counter[str] = field(default_factory=Counter)  # signatures, by the argument whose gradient was judged
    derivatives: Counter[str] = field(default_factory=Counter)  # calls, by "forward" or "second"
    not_judged: Counter[str] = field(default_factory=Counter)  # calls, by their status and its reason
    validation: Counter[str] = field(default_factory=Counter)  # calls made invalid: "refused" and "accepted"
    interpreted: bool = False  # whether Triton kernels ran in the interpreter, for want of a GPU
    stopped: str = ""  # why the search ended
    seconds: float = 0.0

    @property
    def judged(self) -> int:
        return self.counts["pass"] + self.counts["fail"]

    def _add(self, result: Result) -> list[str]:
        """Counts a trial's calls, and gives a label for each thing that they exercised."""
        self.counts.update(result.counts)
        self.interpreted |= INTERPRETED in result.notes
        self.signatures += len(result.judged)
        self.not_judged.update({why: n for why, n in result.notes.items() if why.partition(": ")[0] in STATUSES})
        judged = result.counts["pass"] + result.counts["fail"]
        if not judged:
            return [_NOT_JUDGED[status] for status in result.counts]
        sizes = [size for item in result.inputs for size in item.sizes]
        largest = 0 if 0 in sizes else max(sizes, default=1)
        kinds = {dtypes.name(item.dtype) for item in result.inputs}
        seen = {
            "dtype": (self.dtypes, kinds or {name for what, name in result.exercised if what == "dtypes"}),
            "layout": (self.layouts, {name for what, name in result.exercised if what == "layouts"}),
            "largest size": (self.sizes, {next(name for most, name in _SIZES.items() if largest <= most)}),
        }
        for counter, names in seen.values():
            counter.update(dict.fromkeys(sorted(names), judged))
        labels = [f"{what} {name}" for what, (_, names) in seen.items() for name in sorted(names)]
        if ("judged", "gradients") in result.exercised:
            self.gradients.update(sorted({item.name for item in result.inputs if item.requires_grad}))
            labels.append("gradients judged")
        self.derivatives.update({name: judged for name in DERIVATIVES if ("judged", name) in result.exercised})
        return labels

    def __repr__(self) -> str:
        totals = [f"{self.judged:,} calls of {self.signatures:,} signatures judged"]
        if self.counts["fail"]:
            totals.append(f"{self.counts['fail']:,} wrong")
        totals += [f"{self.counts[status]:,} {word}" for status, word in _NOT_JUDGED.items() if self.counts[status]]
        by_size = [(name, self.sizes[name]) for name in _SIZES.values() if self.sizes[name]]
        gradients = ", ".join(f"of {name} in {count:,} signatures" for name, count in self.gradients.items())
        rows = [
            ("dtypes", _listed(self.dtypes.most_common())),
            ("layouts", _listed(self.layouts.most_common())),
            ("sizes", _listed(by_size)),
            ("gradients", gradients or "none judged"),
            *((name, f"{count:,} calls judged") for name, count in sorted(self.derivatives.items())),
        ]
        for status, word in _NOT_JUDGED.items():
            reasons = [pair for pair in self.not_judged.most_common() if pair[0].startswith(status)]
            rows += [(word, f"{count:,}: {why.partition(': ')[2]}") for why, count in reasons[:_MOST_REASONS]]
        rows.append(("checks", overview.validation(self.validation) if self.validation else ""))
        rows.append(("note", INTERPRETED if self.interpreted else ""))
        rows.append(("stopped", f"{self.stopped} (seed {self.seed}, {self.seconds:.1f} s)"))
        lines = [f"{self.subject}: {', '.join(totals)}", *(f"  {label:<10}{text}" for label, text in rows if text)]
        return "\n".join(map(printable_line, lines))


def _listed(counts: list[tuple[str, int]]) -> str:
    return "; ".join(f"{name}: {count:,}" for name, count in counts)
