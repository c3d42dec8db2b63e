"""Times the worker threads that make Go batches, against NumPy copying such a batch.

python benchmarks/go_loader.py [--datasource kgs] [--batchsize 256]
"""

import itertools
import statistics
import time
from collections.abc import Callable
from contextlib import closing

import framework as rl
from forward_models.go import FMGo
from framework.streams.prefetch import Prefetcher
from framework.tasks.go.records import GoRecords

ROUNDS, POSITIONS = 15, 150_000


def rate(make_batch: Callable[[], object], size: int) -> float:
    batches, began = POSITIONS // size, time.perf_counter()
    for _ in range(batches):
        make_batch()
    return batches * size / (time.perf_counter() - began)


def worker_rate(model: FMGo, threads: int, size: int, start: int) -> float:
    plans = (model.plan(0, first, size) for first in itertools.count(start, size))
    with closing(Prefetcher(plans, model.read, threads, lambda: None)) as workers:
        next(workers)
        return rate(workers.__next__, size)


def main() -> None:
    opt = rl.parse_options(batchsize=256, recipe="small", userank=True, nstep=3)
    model, size = FMGo(GoRecords().games(opt, "train"), "train", opt), opt.batchsize
    planes = model.read(model.plan(0, 0, size))["s"]
    # Interleaved rounds, so that a change in the machine's load hits all three alike.
    rounds = [
        (rate(planes.copy, size), *(worker_rate(model, n, size, (2 * lap + n) * POSITIONS) for n in (1, 2)))
        for lap in range(ROUNDS)
    ]
    print(f"batches of {planes.shape}, medians of {ROUNDS} rounds")
    for name, rates in zip(("NumPy copy", "1 thread", "2 threads"), zip(*rounds, strict=True), strict=True):
        print(f"{name:11}{statistics.median(rates):10,.0f} positions/s")
    print(f"1 thread takes {statistics.median(copy / one for copy, one, _ in rounds):.1f} times as long as the copy")
    print(f"2 threads give {statistics.median(two / one for _, one, two in rounds):.2f} times 1 thread")


if __name__ == "__main__":
    main()
