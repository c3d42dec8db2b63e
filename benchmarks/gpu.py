"""All that needs a GPU, in parts that are each meant to take under ten minutes. The most important come first.

python benchmarks/gpu.py [PART...] [--go kgs] [--chess masters] [--katago FILE] [--dataset_dir dataset]

tests      the tests that are marked `gpu`
go         the default run on Go records with its heads, and top-1 against time
katago     fine-tuning one of KataGo's networks
chess      the default run on chess records
self_play  AlphaZero in Connect Four and in 9×9 Go
control    PPO, DQN and SAC: eager, compiled, and as CUDA graphs
darkforest that recipe beside a bare loop
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import torch
from go_training import product_rate, rate, speed

import framework as rl

CONTROL = {
    "PPO": "--env CartPole-v1 --optim ppo --vector_env",
    "DQN": "--env CartPole-v1 --optim dqn --warmup 200",
    "SAC": "--env Pendulum-v1 --optim sac --warmup 200 --hidden_sizes 256,256 --batchsize 256",
}
POINTS = 5  # of a curve


def tests(args: argparse.Namespace) -> None:
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=Path(__file__).parent.parent, check=True)


def on_records(args: argparse.Namespace, name: str, *more: str) -> None:
    def show(state: rl.State) -> None:
        print(f"| {state.seconds:.0f} | {state.samples:,} | {state.test_errs['1pi@1']:.1f}% |", flush=True)

    flags = ["--datasource", name, "--dataset_dir", args.dataset_dir, "--device", args.device, *more]
    found, peak = rate(flags, args.steps), product_rate(torch.device(args.device))
    share = found.samples * found.flop / peak
    print(f"{found.samples:,.0f} samples/s, which is {share:.0%} of a matrix product's {peak / 1e12:.3g} TFLOP/s")
    print("\n| seconds | samples | top-1 |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as out:
        sizes = {"epoch_size": max(int(found.samples * args.seconds / POINTS), 1), "epoch_size_test": 6400}
        opt = rl.parse_options(flags, max_seconds=args.seconds, out=out, quiet=True, **sizes)
        rl.train(opt, {"onEndEpoch": show})


def go(args: argparse.Namespace) -> None:
    on_records(args, args.go)


def katago(args: argparse.Namespace) -> None:
    if args.katago is None:
        print("It needs --katago FILE.")
    else:
        on_records(args, args.go, "--init_from", args.katago)


def chess(args: argparse.Namespace) -> None:
    on_records(args, args.chess)


def self_play(args: argparse.Namespace) -> None:
    for game in ("connect_four", "go"):
        with tempfile.TemporaryDirectory() as out:
            sizes = {"max_seconds": args.seconds / 2, "epoch_size": 10**9, "episodes": 2}
            state = rl.train(rl.parse_options([], game=game, device=args.device, out=out, quiet=True, **sizes))
        print(f"{game}: {state.times.samples_per_second:,.0f} moves/s", flush=True)


def control(args: argparse.Namespace) -> None:
    print("| steps/s | eager | `--compile` | `--cuda_graphs` |\n|---|---|---|---|", flush=True)
    for name, case in CONTROL.items():
        rates = []
        for flag in ("--no-compile", "--compile", "--cuda_graphs"):
            with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()) as said:
                sizes = {"epoch_size": 25 * args.steps * (16 if name == "PPO" else 1), "maxepoch": 2, "episodes": 1}
                opt = rl.parse_options([*case.split(), flag], device=args.device, out=out, **sizes)
                found = rl.train(opt).times.samples_per_second
            refusals = [line for line in said.getvalue().splitlines() if "eagerly" in line]
            rates.append("; ".join(refusals) or f"{found:,.0f}")
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


def darkforest(args: argparse.Namespace) -> None:
    data = ["--datasource", args.go, "--dataset_dir", args.dataset_dir, "--device", args.device]
    found = speed(["--recipe", "darkforest", *data], rounds=3, steps=args.steps)
    print(f"{found.engine:,.0f} samples/s, and {found.bare:,.0f} in a bare loop: {found.ratio:.1%}")


PARTS = {part.__name__: part for part in (tests, go, katago, chess, self_play, control, darkforest)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all by default")
    parser.add_argument("--go", default="kgs", help="a data set of Go")
    parser.add_argument("--chess", default="masters", help="a data set of chess")
    parser.add_argument("--katago", help="a network file, such as b10c128.bin.gz")
    parser.add_argument("--dataset_dir", default="dataset")
    parser.add_argument("--device", default="cuda", help="cpu tries the script without a card")
    parser.add_argument("--seconds", type=float, default=150, help="of training for a curve")
    parser.add_argument("--steps", type=int, default=40, help="that are timed for a speed")
    args, failed = parser.parse_args(), []
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    print(f"{torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}, torch {torch.__version__}")
    for name in args.parts or PARTS:
        print(f"\n## {name}\n", flush=True)
        try:
            PARTS[name](args)
        except Exception:  # time on a card is scarce, so the other parts go on
            traceback.print_exc()
            failed.append(name)
    sys.exit(f"These parts have failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
