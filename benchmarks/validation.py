"""One lap of a campaign's invalid calls on every operator but the minor ones, with its valid calls left out.

    python -m benchmarks.validation OUT [--backend compiled] [--seed 0] [--seconds 3600]

It prints the campaign's report and the CPU time. Given the same OUT again, it carries on.
"""

import argparse
import os
from pathlib import Path
from unittest import mock

from rich.console import Console

from difftest.commands.run import run
from difftest.engine.sampling.schedule import Schedule
from difftest.strategies import rules


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--backend", default="compiled")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=3600.0)
    asked = parser.parse_args()
    given = {"backends": (asked.backend,), "seed": asked.seed, "cases": 1, "jobs": 1, "known": ()}
    given |= {"time": asked.seconds, "tolerances": {"strict": "validation"}}
    given["excluded_ops"] = tuple(filter(rules.is_minor, rules.table()))
    with mock.patch.object(Schedule, "take", lambda *_: []):
        run(given, asked.out, asked.out.exists(), True, Console())
    print(f"{sum(os.times()[:4]):.0f} CPU seconds, without those of workers that were killed")


if __name__ == "__main__":
    main()
