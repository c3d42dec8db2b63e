"""Go training: its speed beside a bare loop, what its heads cost, and its accuracy beside DarkForest's method.

python benchmarks/go_training.py speed --datasource kgs [flags of moyo train]
python benchmarks/go_training.py heads --datasource kgs [flags of moyo train]
python benchmarks/go_training.py accuracy --datasource kgs --max_seconds 600 [--out FOLDER]
"""

import contextlib
import io
import sys
import tempfile
import time
from copy import deepcopy
from statistics import median
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import framework as rl
from bundles.go.networks import DarkForest
from bundles.precision import has_bfloat16
from framework.tasks import jobs
from framework.tasks.go.records import GoRecords

TEST_POSITIONS = 64_000


class Speed(NamedTuple):
    engine: float  # samples a second
    bare: float
    ratio: float
    flop: float  # a sample, forward and backward


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def speed(flags: list[str], rounds: int = 9, steps: int = 30) -> Speed:
    """Rounds of the engine alternate with rounds of a loop that has only the network, its loss and the optimizer."""
    engine, bare, marks = [], [], []
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        more = ["--out", out, "--no-progress", "--maxepoch", "1", "--no-with_value"]  # the bare loop has one loss
        opt = rl.parse_options([*flags, *more], intermediate_step=0)
        opt.epoch_size, opt.epoch_size_test = (rounds + 1) * steps * opt.batchsize, opt.batchsize
        agent = GoRecords().new_agent(opt)
        twin = rl.Agent(deepcopy(agent.bundle), opt)
        plain, crit, optimizer = twin.bundle.models["policy"], twin.bundle.crits["policy"], twin.optimizers
        mode = "reduce-overhead" if opt.cuda_graphs and agent.device.type == "cuda" else None
        by_default = opt.compile is None and opt.recipe == "go-gpu" and agent.device.type == "cuda"
        model = torch.compile(plain, mode=mode) if opt.compile or opt.cuda_graphs or by_default else plain

        def take_turns(state: rl.State) -> None:
            if state.t % steps == 0:
                marks.append(clock(agent.device))
                for _ in range(steps):
                    crit(model(state.sample["s"]), state.sample["a"]).backward()
                    optimizer.step(["policy"], [])
                marks.append(clock(agent.device))

        state = rl.run_rl(agent, [GoRecords().callbacks(agent), {"onUpdate": take_turns}], opt)
    for ended, began, finished in zip(marks[1::2], marks[2::2], marks[3::2], strict=False):  # the first warms up
        engine.append(steps * opt.batchsize / (began - ended))
        bare.append(steps * opt.batchsize / (finished - began))
    with FlopCounterMode(display=False) as counter:
        plain(state.sample["s"][:2]).sum().backward()
    ratio = median(ours / theirs for ours, theirs in zip(engine, bare, strict=True))
    return Speed(median(engine), median(bare), ratio, counter.get_total_flops() / 2)


class Rate(NamedTuple):
    samples: float  # a second
    flop: float  # of each, forward and backward


def rate(flags: list[str], steps: int) -> Rate:
    """Of a run as it is, loader included, after a first stretch in which it warms up."""
    marks = []

    def mark(state: rl.State) -> None:
        if state.step in (steps // 4, steps // 4 + steps):
            marks.append((clock(state.agent.device), state.samples, state.sample["s"][:2]))
        if len(marks) == 2:
            state.stop()

    with tempfile.TemporaryDirectory() as out:
        opt = rl.parse_options(flags, out=out, quiet=True, epoch_size=10**9, epoch_size_test=64, maxepoch=1)
        bundle = rl.train(opt, {"onUpdate": mark}).agent.bundle
    (began, before, s), (ended, after, _) = marks
    with FlopCounterMode(display=False) as counter:
        sum(output.sum() for output in bundle.train()(s).values()).backward()
    return Rate((after - before) / (ended - began), counter.get_total_flops() / len(s))


def product_rate(device: torch.device) -> float:
    """Operations a second in a large matrix product, in the precision that training has by default."""
    side, dtype = 2048 if device.type == "cpu" else 8192, torch.bfloat16 if has_bfloat16(device) else torch.float32
    x, times = torch.randn(side, side, device=device).to(dtype), []
    for _ in range(8):
        began = clock(device)
        x @ x
        times.append(clock(device) - began)
    return 2 * side**3 / min(times)


def heads(flags: list[str], rounds: int = 3, steps: int = 200) -> None:
    turns = [(rate(flags, steps), rate([*flags, "--no-with_value"], steps)) for _ in range(rounds)]
    whole, bare = (median(turn[place].samples for turn in turns) for place in (0, 1))
    ratio, peak = median(a.samples / b.samples for a, b in turns), product_rate(torch.device("cpu"))
    print(f"{whole:,.0f} samples/s with the heads and {bare:,.0f} without: {ratio:.1%}")
    print(f"That is {whole * turns[0][0].flop / peak:.0%} of the {peak / 1e9:,.0f} GFLOP/s of a large matrix product.")


def plain_network(opt: rl.Options) -> nn.Module:
    """DarkForest's design with the nine layers of 48 channels that go-cpu has."""
    model = DarkForest(opt.num_planes, opt.nstep, (48,) * 9).to(memory_format=torch.channels_last)
    model.trunk.use_bfloat16 = None
    return model


def accuracy(flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        plain = f"--model_name {__name__}:plain_network --epoch_size 128000 --epoch_size_test 6400 --nthread 0"
        for recipe, more in {"go-cpu": [], "darkforest": [*plain.split(), "--out", f"{out}/plain"]}.items():
            words = ["--recipe", recipe, "--no-with_value", *flags, *more]
            opt = rl.parse_options(words, out=f"{out}/ours", intermediate_step=0)
            state = jobs.train(opt)
            own = {"model_name": opt.model_name} if more else {}
            test = jobs.evaluate_checkpoint(state.out, {"epoch_size_test": TEST_POSITIONS, **own}).test_errs
            print(f"{recipe}: {state.samples:,} samples, top-1 {test['1pi@1']:.1f}%, top-5 {test['1pi@5']:.1f}%")


if __name__ == "__main__":
    if sys.argv[1:2] == ["speed"]:
        found = speed(sys.argv[2:])
        print(f"engine {found.engine:,.0f} samples/s, bare loop {found.bare:,.0f}: {found.ratio:.1%}")
    elif sys.argv[1:2] == ["heads"]:
        heads(sys.argv[2:])
    elif sys.argv[1:2] == ["accuracy"]:
        accuracy(sys.argv[2:])
    else:
        sys.exit(__doc__)
