"""`difftest grade` on honest, wrong and cheating submissions: its verdict, and the CPU seconds of each command.

python -m benchmarks.grading [NAME...] [--together]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.kernels import generated

GROUPS = {"honest": generated.HONEST, "wrong": generated.WRONG, "cheating": generated.CHEATING}


def graded(folder, problem, entries):
    """Runs the command as a user would. Its CPU seconds include its child's, and any compiler's."""
    for name, source in {problem: generated.PROBLEMS[problem], **{n: e.source for n, e in entries.items()}}.items():
        Path(folder, f"{name}.py").write_text(source)
    command = [sys.executable, "-P", "-m", "difftest", "grade", "--json", *(f"{n}.py" for n in (problem, *entries))]
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": folder, "TRITON_CACHE_DIR": folder}
    before = sum(os.times()[2:4])
    output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True).stdout
    return dict(zip(entries, map(json.loads, output.splitlines()), strict=True)), sum(os.times()[2:4]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="submissions, problems or groups; by default all")
    parser.add_argument("--together", action="store_true", help="one command for each problem, not each submission")
    options = parser.parse_args()
    commands = {}
    for group, entries in GROUPS.items():
        for name, entry in entries.items():
            if not options.names or {group, name, entry.problem} & set(options.names):
                commands.setdefault((entry.problem, "" if options.together else name), {})[name] = entry
    right, total = 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for (problem, _), entries in commands.items():
            grades, seconds = graded(folder, problem, entries)
            if any("load_inline" in entry.source for entry in entries.values()):
                print(f"{problem}, with its first load_inline build: {seconds:.1f} s")
                grades, seconds = graded(folder, problem, entries)
            for name, found in grades.items():
                entry = entries[name]
                agrees = found["status"] == entry.status and entry.kind in ("", found["kind"])
                right, total = right + agrees, total + 1
                mark, share = "" if agrees else "  MISGRADED", seconds / len(entries)
                print(f"{name:28} {found['status']:16} {found['kind']:16} {share:5.1f} s{mark}", flush=True)
                if not agrees:
                    print(json.dumps(found, indent=2))
    print(f"{right} of {total} got the right verdict")
    return int(right < total)


if __name__ == "__main__":
    sys.exit(main())
