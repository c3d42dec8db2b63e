"""Steps a second with --compile, beside eager Moyo and SBX at identical settings. Needs the extra `bench`.

Each library has a process of its own, and is timed after its warm-up. Moyo counts with the number of torch threads that
suits it best, and starts with an empty cache.

python benchmarks/compiled.py [--only CASE...] [--rounds 3] [--threads 1 2]
"""

import argparse
import contextlib
import io
import os
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from zoo import TASKS, fresh_process

import framework as rl
from bundles.fast_paths import onednn_linear
from framework.tasks import jobs


class Case(NamedTuple):
    rule: str
    warmup: int  # steps
    steps: int
    flags: str = ""
    settings: dict[str, Any] = {}


FLAGS = "--compile", "--no-compile"
CASES = {
    "ppo": Case("ppo", 512, 16_384, "--vector_env"),
    "dqn": Case("dqn", 1512, 5120),
    "sac": Case("sac", 120, 400),
    "small_sac": Case(
        *("sac", 120, 2000, "--batchsize 100 --hidden_sizes 64,64"),
        {"batch_size": 100, "policy_kwargs": {"net_arch": [64, 64]}},
    ),
}


def _train(case: Case, flag: str, steps: int, around: Callable[[], Any]) -> int:
    """Train within `around()` from the first whole round of updates after the warm-up, and count those steps."""
    task, start = TASKS[case.rule], list[int]()
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as on:

        def begin(state: rl.State) -> None:
            if not start and state.samples >= case.warmup and not state.step % getattr(opt, "updates_per_opt", 1):
                start.append(state.samples)
                on.enter_context(around())

        flags = f"--env {task.env} --optim {case.rule} {task.flags} {case.flags} {flag} --device cpu --episodes 1"
        opt = rl.parse_options(flags.split(), maxepoch=1, epoch_size=case.warmup + steps, out=out, progress=False)
        return jobs.train(opt, {"onUpdate": begin, "onForward": lambda state: on.close()}).samples - start[0]


def moyo(case: Case, threads: int, flag: str) -> tuple[float, float]:
    """Steps a second, and the seconds until the warm-up was over."""
    torch.set_num_threads(threads)
    times = [time.perf_counter()]

    @contextlib.contextmanager
    def timed() -> Any:
        times.append(time.perf_counter())
        yield
        times.append(time.perf_counter())

    steps = _train(case, flag, case.steps, timed)
    return steps / (times[2] - times[1]), times[1] - times[0]


def sbx(case: Case) -> tuple[float, float]:
    import sbx

    task, began = TASKS[case.rule], time.perf_counter()
    model = task.peer(task.env, library=sbx, seed=0, **case.settings)
    model.learn(case.warmup)
    warm, before = time.perf_counter(), model.num_timesteps
    model.learn(case.steps, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - warm), warm - began


class _Products(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.shapes: Counter[tuple[int, int, int]] = Counter()

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        result, name = operator(*arguments, **named or {}), operator.overloadpacket.__name__
        if name in ("mm", "addmm", "_linear_pointwise"):
            self.shapes[(*arguments[name == "addmm"].shape, result.shape[1])] += 1
        return result


def products_alone(case: Case, threads: list[int]) -> float:
    """Steps a second if only the matrix products took time, each by the quickest library and number of threads."""
    products, seconds = _Products(), 0.0
    steps = _train(case, "--no-compile", 50 if case.rule == "sac" else 256, lambda: products)
    for (rows, inner, columns), count in products.shapes.items():
        x, w, found = torch.randn(rows, inner), torch.randn(columns, inner), []
        for number in threads:
            torch.set_num_threads(number)
            ways = partial(torch.mm, x, w.T), partial(onednn_linear, x, w, None)
            found += [min(timeit.repeat(way, number=10, repeat=10)) / 10 for way in ways]
        seconds += count * min(found)
    return steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    args = parser.parse_args()
    print("| case | compiled (threads) | eager | SBX | ratio to SBX | products' share | first start | second | SBX's |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"TORCH_HOME": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        for name in args.only:
            print(f"| `{name}`", *_compare(CASES[name], args.rounds, args.threads), sep=" | ", end=" |\n", flush=True)


def _compare(case: Case, rounds: int, threads: list[int]) -> list[str]:
    with fresh_process() as first:
        cold = [first.submit(moyo, case, each, "--compile").result()[1] for each in threads]
    with fresh_process() as ours, fresh_process() as theirs:
        runs = {(flag, each): partial(ours.submit, moyo, case, each, flag) for flag in FLAGS for each in threads}
        runs["sbx", 0] = partial(theirs.submit, sbx, case)
        # Interleaved, so that a change in the machine's load hits all alike.
        found = [{key: run().result() for key, run in runs.items()} for _ in range(rounds)]
        limit = ours.submit(products_alone, case, threads).result()
    rates = {key: median(each[key][0] for each in found) for key in runs}
    (compiled, best), (eager, _) = (max((rates[flag, each], each) for each in threads) for flag in FLAGS)
    starts = cold[threads.index(best)], found[0][FLAGS[0], threads[0]][1], found[0]["sbx", 0][1]
    speeds = [f"{compiled:,.0f} ({best})", f"{eager:,.0f}", f"{rates['sbx', 0]:,.0f}"]
    return [*speeds, f"{compiled / rates['sbx', 0]:.2f}", f"{compiled / limit:.0%}", *(f"{s:.1f} s" for s in starts)]


if __name__ == "__main__":
    main()
