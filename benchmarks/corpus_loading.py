"""How long a corpus takes to load and to parse: `python benchmarks/corpus_loading.py [PATH]...`."""

import multiprocessing
import statistics
import sys
import time

from difftest.corpus import load

REPEATS = 5


def measure(paths: list[str]) -> dict[str, float]:
    start = time.process_time()
    corpus = load(paths)
    loading = time.process_time() - start
    parsing = []
    for op in corpus.operators:
        start = time.process_time()
        corpus.records(op)
        parsing.append(time.process_time() - start)
    return {
        "load": loading,
        "records(op), median": statistics.median(parsing),
        "records(op), slowest": max(parsing),
        "records(op), all": sum(parsing),
    }


def main(paths: list[str]) -> None:
    corpus = load(paths)
    print(f"{len(corpus.models)} models, {len(corpus.operators)} operators, {len(corpus):,} records")
    # A new process each time, because the readers keep caches.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = pool.map(measure, [paths] * REPEATS, chunksize=1)
    for name in runs[0]:
        print(f"{name:22} {statistics.median(run[name] for run in runs) * 1000:8.1f} ms of CPU time")


if __name__ == "__main__":
    main(sys.argv[1:])
