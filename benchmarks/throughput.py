"""Environment steps a second, beside Stable-Baselines3 with identical settings. Needs the extra `bench`.

Each library has a process of its own, and counts with the number of torch threads that suits it best.

python benchmarks/throughput.py [--only RULE...] [--rounds 5] [--threads 1 2] [-- flags of moyo train]
"""

import argparse
import contextlib
import io
import tempfile
import time
from statistics import median

import torch
from zoo import PONG, TASKS, fresh_process

import framework as rl
from framework.tasks import jobs

STEPS = {"ppo": 8192, "dqn": 5120, "sac": 400, "td3": 400, "pong": 2048}
CASES = TASKS | {"pong": PONG}


def moyo(rule: str, threads: int, more: list[str]) -> float:
    torch.set_num_threads(threads)
    task, times = CASES[rule], []

    def clock(state: rl.State) -> None:
        times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        optim = "ppo" if rule == "pong" else rule
        flags = ["--env", task.env, "--optim", optim, *task.flags.split(), "--device", "cpu", "--out", out, *more]
        opt = rl.parse_options(flags, maxepoch=1, epoch_size=STEPS[rule], episodes=1, progress=False)
        state = jobs.train(opt, {"onStartEpoch": clock, "onForward": clock})
    return state.samples / (times[1] - times[0])


def stable_baselines3(rule: str, threads: int, more: list[str]) -> float:
    torch.set_num_threads(threads)
    task = CASES[rule]
    # TD3's long warm-up trains nothing, so both libraries skip it.
    model = task.peer(task.env, device="cpu", seed=0, **({"learning_starts": 100} if rule == "td3" else {}))
    began = time.perf_counter()
    model.learn(STEPS[rule])
    return model.num_timesteps / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args()
    print("| rule | Moyo, steps/s (threads) | Stable-Baselines3 | ratio |\n|---|---|---|---|")
    with fresh_process() as ours, fresh_process() as theirs:
        for rule in args.only:
            libraries = ((ours, moyo), (theirs, stable_baselines3))
            rates: list[dict[int, list[float]]] = [{threads: [] for threads in args.threads} for _ in libraries]
            # Interleaved, so that a change in the machine's load hits both alike.
            for _ in range(args.rounds):
                for threads in args.threads:
                    for (process, train), found in zip(libraries, rates, strict=True):
                        found[threads].append(process.submit(train, rule, threads, args.flags).result())
            best = [max((median(each), threads) for threads, each in found.items()) for found in rates]
            cells = [f"{rate:,.0f} ({threads})" for rate, threads in best]
            print(f"| `{rule}`", *cells, f"{best[0][0] / best[1][0]:.2f} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
