"""What each fast path for the CPU gains, on a job that uses it. One that gains less than 15% does not stay.

The job runs with the path and without it in two processes, which take turns an epoch at a time. On a processor with
AVX-512, `ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2` in front of the command measures AVX2.

python benchmarks/fast_paths.py [--only NAME...] [--rounds 11]
"""

import argparse
import contextlib
import io
import multiprocessing
import pkgutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from statistics import quantiles
from typing import Any, NamedTuple

import torch

import framework as rl
from bundles import board_conv, linear

Report = Callable[[float], None]  # it takes a speed, and returns when it is this process's turn again


def train(flags: str, report: Report) -> None:
    words = f"--no-compile --device cpu --maxepoch 1000 --test_every 1000 --out run {flags}".split()
    rl.train(rl.parse_options(words), {"onEndEpoch": lambda state: report(state.times.samples_per_second)})


def think(report: Report) -> None:
    """As `moyo gtp builtin` does."""
    from forward_models.go.board import Board
    from framework.tasks.games.thinking import Budget
    from framework.tasks.go.player import open_go_player

    player, board = open_go_player("builtin", {"device": "cpu"}), Board(19, 7.5)
    while True:
        began = time.perf_counter()
        root = player.root(board, board.mover, player.candidates(board, board.mover))
        move = player.thinker(root.game).lines(root, Budget(100))[0].moves[0]
        report(1 / (time.perf_counter() - began))
        board.play(move, board.mover)


def nothing(*_: Any) -> None:
    pass


class Case(NamedTuple):
    job: Callable[[Report], None]
    switch: str  # module:attribute
    off: Any
    threads: int = 1
    applies: Callable[[], bool] = lambda: True


GO = "--recipe go-cpu --no-bfloat16 --epoch_size 640"
SAC = "--env Pendulum-v1 --optim sac --warmup 100 --epoch_size 200"
CASES = {
    "fused_adam": Case(partial(train, SAC), "bundles.fast_paths:FUSED_ADAM", None),
    "registers": Case(
        partial(train, "--env CartPole-v1 --num_envs 1 --optim actor_critic --epoch_size 2000"),
        "bundles.fast_paths:REGISTERS",
        None,
    ),
    "onednn_linear": Case(
        partial(train, f"{SAC} --hidden_sizes 256,256 --batchsize 256"),
        "bundles.linear:onednn_pays",
        nothing,
        applies=linear.onednn_pays,
    ),
    "winograd": Case(partial(train, GO), "bundles.board_conv:suits_processor", nothing, 2, board_conv.suits_processor),
    "folding": Case(think, "framework.acting.search.network:WORTH_FOLDING", 10**9, 2),
    "fused_convolution": Case(
        partial(train, "--game connect_four --epoch_size 1024 --replay_ratio 0.01"),
        "bundles.fast_paths:CONVOLUTION",
        None,
    ),
    "compiled_kernels": Case(
        partial(train, "--env CartPole-v1 --compile --epoch_size 20480"),
        "framework.capture.backends:OWN_KERNELS",
        False,
    ),
}


def work(name: str, is_on: bool, turns: Connection) -> None:
    case = CASES[name]
    torch.set_num_threads(case.threads)
    if not is_on:
        module, _, attribute = case.switch.partition(":")
        setattr(pkgutil.resolve_name(module), attribute, case.off)

    def report(speed: float) -> None:
        turns.send(speed)
        if not turns.recv():
            raise SystemExit

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        case.job(report)


def ratios(name: str, rounds: int) -> list[float]:
    context, pipes, processes = multiprocessing.get_context("spawn"), [], []
    for is_on in (True, False):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=work, args=(name, is_on, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        ours.recv()  # the first epoch warms up
        pipes.append(ours)

    def speed(pipe: Connection) -> float:
        pipe.send(True)
        return pipe.recv()

    found = [speed(pipes[0]) / speed(pipes[1]) for _ in range(rounds)]
    for pipe, process in zip(pipes, processes, strict=True):
        pipe.send(False)
        process.join()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=11)
    opt = parser.parse_args()
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}")
    for name in opt.only:
        if not CASES[name].applies():
            print(f"{name:20}not used on this processor")
            continue
        low, middle, high = quantiles(ratios(name, opt.rounds))
        print(f"{name:20}{middle:.2f} times as fast (quartiles {low:.2f} and {high:.2f})", flush=True)
