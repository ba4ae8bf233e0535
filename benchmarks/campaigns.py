"""Whole campaigns, through the command line.

python -m benchmarks.campaigns jobs                        the same cases on one job and on two
python -m benchmarks.campaigns growth [--keep DIR] [6m 1h] the peaks of memory, compiler caches and store
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.building import OPS

BACKENDS = ("eager", "compiled", "compiled-dynamic", "onnx")


def start(out, *options):
    command = [sys.executable, "-P", "-m", "difftest", "run", "--out", str(out), "--exit-zero", "--no-config"]
    return subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)


def report(out):
    return json.loads((out / "report.json").read_text())


def jobs(folder, options):
    chosen = [f"--op={op}" for op in OPS.split()] + ["--dtype=float32", "--values=finite", "--seed=1", "--no-known"]
    rates = []
    for count in (1, 2):
        out, used = folder / f"jobs-{count}", []
        running = start(out, *chosen, f"--cases={options.cases}", f"--jobs={count}")
        while running.poll() is None:
            used.append(psutil.cpu_percent(1) * psutil.cpu_count() / 100)
        checks, seconds = report(out)["totals"]["checks"], report(out)["seconds"]
        rates.append(checks / seconds)
        # Where the same cases take more CPU time on two jobs, the cores slow each other down.
        print(f"--jobs {count}: {checks:,} checks in {seconds:.0f} s, and {sum(used):.0f} CPU seconds", flush=True)
    print(f"two jobs give {rates[1] / rates[0]:.2f} times one")


def size(folder):
    total = 0
    with contextlib.suppress(OSError):  # files come and go
        for path in folder.rglob("*"):
            with contextlib.suppress(OSError):
                total += path.stat().st_size
    return total


def memory(process):
    """Of the whole family. Pages that forked workers share count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def growth(folder, options):
    chosen = [*(f"--backend={name}" for name in BACKENDS), "--max-calls=5", "--no-known", "--jobs=1"]
    print("| Time | Checks | Findings | Peak memory | Peak caches | Store |\n| --- | --- | --- | --- | --- | --- |")
    for length in options.times:
        running, peaks = start(out := folder / length, *chosen, f"--time={length}", f"--seed={options.seed}"), (0, 0)
        while running.poll() is None:
            caches = sum(size(path) for path in out.glob(".*") if path.is_dir())
            peaks = max(peaks[0], memory(psutil.Process(running.pid))), max(peaks[1], caches)
            time.sleep(10)
        counts = f"{report(out)['totals']['checks']:,} | {len(report(out)['findings'])}"
        sizes = " | ".join(f"{amount / 2**20:,.1f} MiB" for amount in (*peaks, size(out)))
        print(f"| {length} | {counts} | {sizes} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["jobs", "growth"])
    parser.add_argument("times", nargs="*", default=["6m", "1h"])
    parser.add_argument("--cases", type=int, default=15)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the campaigns")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"jobs": jobs, "growth": growth}[options.what](options.keep or Path(scratch), options)


if __name__ == "__main__":
    main()
