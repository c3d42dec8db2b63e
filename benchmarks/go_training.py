"""Go training: its speed beside a bare loop, and its accuracy beside DarkForest's method at the same size and time.

python benchmarks/go_training.py speed --datasource kgs [flags of moyo train]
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
    elif sys.argv[1:2] == ["accuracy"]:
        accuracy(sys.argv[2:])
    else:
        sys.exit(__doc__)
