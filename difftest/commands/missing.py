"""`difftest ops --missing`."""

import textwrap
import warnings
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from difftest.core.errors import UsageError
from difftest.core.text import spellings
from difftest.report.overview import count
from difftest.strategies import catalogue, missing


def show(globs: Sequence[str], console: Console) -> None:
    names = [f"aten.{stem}" for stem in missing.stems()]
    chosen = {glob: catalogue.matching(glob, names) for glob in spellings.split(globs)}
    if unmatched := [glob for glob, found in chosen.items() if not found]:
        raise UsageError(f"no missing operator matches {unmatched[0]!r}. `difftest ops` lists those that have rules.")
    stems = sorted({name.removeprefix("aten.") for found in [*chosen.values()] or [names] for name in found})
    with warnings.catch_warnings(action="ignore"):
        reasons = {stem: missing.reason(stem) for stem in stems}
    for reason in missing.REASONS:
        if group := [stem for stem in stems if reasons[stem] == reason]:
            console.print(Text(f"{reason[0].upper()}{reason[1:]} ({len(group)})", "bold"))
            lines = textwrap.fill(" ".join(group), console.width, initial_indent="  ", subsequent_indent="  ")
            console.print(Text(f"{lines}\n"))
    console.print(f"{count(len(stems), 'ATen operator')} without a rule. `difftest.check` takes any, given `inputs=`.")
