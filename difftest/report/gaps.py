"""What a campaign's counts show to be missing from it."""

from difftest.core import dtypes
from difftest.core.summary import Summary
from difftest.report.overview import count


def never_judged(summary: Summary) -> list[str]:
    """A line for each backend on which a dtype that was asked for had no check judged."""
    asked = dict.fromkeys(dtypes.name(dtypes.parse(name)) for name in summary.settings.get("dtypes", ()))
    lines = []
    for backend in summary.backends:
        tallies = [tally for (_, name), tally in summary.tallies.items() if name == backend.name]
        seen = {pair for tally in tallies for pair in tally.exercised}
        if missing := [name for name in asked if ("dtypes", name) not in seen]:
            lines.append(f"{', '.join(missing)} on {backend.name}: asked for with --dtype, and never judged")
    return lines


def failures_without_findings(summary: Summary) -> str:
    """Why a campaign that has no new finding is not clean, though it ran to its end. Empty if it is."""
    if summary.unfinished and not summary.new:
        return f"time ran out with {count(len(summary.unfinished), 'earlier failure')} still to look into"
    if (failed := summary.counts()["fail"]) and not summary.findings:
        return f"{count(failed, 'check')} failed, and there is no finding for that"
    return ""
