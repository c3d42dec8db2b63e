"""All that needs a GPU: its tests, the speed of both Go recipes, top-1 against time, and compiled RL.

python benchmarks/gpu.py --datasource kgs [--seconds 150] [--peak_tflops X] [--no_tests] [--no_control] [FLAGS]
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from go_training import speed

import framework as rl
from framework.tasks import jobs

PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}  # dense bfloat16, by NVIDIA
CONTROL = {
    "PPO": "--env CartPole-v1 --optim ppo --vector_env",
    "DQN": "--env CartPole-v1 --optim dqn --warmup 200",
    "SAC": "--env Pendulum-v1 --optim sac --warmup 200 --hidden_sizes 256,256 --batchsize 256",
}
POINTS = 5  # of the curve


def curve(flags: list[str], seconds: float, rate: float) -> None:
    def show(state: rl.State) -> None:
        print(f"| {state.seconds:.0f} | {state.samples:,} | {state.test_errs['1pi@1']:.1f}% |", file=sys.__stdout__)

    print("\n| seconds of `go-gpu` | samples | top-1 |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        sizes = {"epoch_size": max(int(rate * seconds / POINTS), 1), "epoch_size_test": 25_600}
        jobs.train(
            rl.parse_options(flags, recipe="go-gpu", max_seconds=seconds, out=out, **sizes), {"onEndEpoch": show}
        )


def control(steps: int) -> None:
    print("\n| steps/s | eager | `--compile` | `--cuda_graphs` |\n|---|---|---|---|", flush=True)
    for name, case in CONTROL.items():
        rates = []
        for flag in ("--no-compile", "--compile", "--cuda_graphs"):
            with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()) as said:
                sizes = {"epoch_size": steps * (16 if name == "PPO" else 1), "maxepoch": 2, "episodes": 1}
                opt = rl.parse_options([*case.split(), flag], device="cuda", out=out, **sizes)
                rate = jobs.train(opt).times.samples_per_second
            rates.append(
                "; ".join(line for line in said.getvalue().splitlines() if "eagerly" in line) or f"{rate:,.0f}"
            )
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=150, help="of training for the curve")
    parser.add_argument("--steps", type=int, default=40, help="in each round of a speed")
    parser.add_argument("--peak_tflops", type=float, help="the card's, if it is not a known one")
    parser.add_argument("--no_tests", action="store_true")
    parser.add_argument("--no_control", action="store_true", help="leave out the RL cases, which compile for minutes")
    args, flags = parser.parse_known_args()
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
    failed = not args.no_tests and subprocess.run(tests, cwd=Path(__file__).parent.parent, check=False).returncode
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    peak = args.peak_tflops or next((peak for name, peak in PEAK_TFLOPS.items() if name in card), None)
    print(f"{card}, torch {torch.__version__}\n")
    print("| recipe | samples/s | bare loop | ratio | GFLOP a sample | of bf16 peak |\n|---|---|---|---|---|---|")
    for recipe in ("darkforest", "go-gpu"):
        found = speed(["--recipe", recipe, *flags], rounds=3, steps=args.steps)
        share = f"{found.engine * found.flop / (peak * 1e12):.0%}" if peak else "unknown"
        cells = f"{found.engine:,.0f} | {found.bare:,.0f} | {found.ratio:.1%} | {found.flop / 1e9:.1f} | {share}"
        print(f"| `{recipe}` | {cells} |", flush=True)
    curve(flags, args.seconds, found.engine)
    if torch.cuda.is_available() and not args.no_control:
        control(1000)
    sys.exit(failed)


if __name__ == "__main__":
    main()
