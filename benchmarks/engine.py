"""What the loop itself costs: an empty step with five callbacks, beside PyTorch-Ignite. Needs the extra `bench`.

python benchmarks/engine.py
"""

import contextlib
import io
import itertools
import tempfile
import time
from statistics import median
from typing import Any

import torch
from ignite.engine import Engine, Events

import framework as rl

ROUNDS, STEPS, CALLBACKS = 9, 50_000, 5
BATCH = {"s": torch.zeros(1, 1), "a": torch.zeros(1)}


def nothing(*arguments: Any) -> None:
    pass


class SameBatch:
    def plan(self, seed: int, start: int, count: int) -> None:
        pass

    def read(self, plan: None) -> dict[str, torch.Tensor]:
        return BATCH


def moyo() -> float:
    """The whole of `run_rl`'s step, with the default schedule, console and checkpoints."""
    times = []

    def clock(state: rl.State) -> None:
        times.append(time.perf_counter())
        state.log("loss", 0)

    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        sizes = {"batchsize": 1, "epoch_size": STEPS, "epoch_size_test": 1, "maxepoch": 1}
        opt = rl.parse_options([], **sizes, schedule="constant", nthread=0, device="cpu", progress=False, out=out)
        agent = rl.Agent(rl.Bundle({"policy": torch.nn.Linear(1, 1)}), opt, optim=nothing)
        table = {"forward_model_generator": lambda context, partition: SameBatch()}
        timing = {"onStartEpoch": clock, "onForward": clock}
        rl.run_rl(agent, [table, timing, *[{"onUpdate": nothing}] * CALLBACKS], opt)
    return (times[1] - times[0]) / STEPS


def ignite() -> float:
    engine = Engine(nothing)
    for _ in range(CALLBACKS):
        engine.add_event_handler(Events.ITERATION_COMPLETED, nothing)
    began = time.perf_counter()
    engine.run(itertools.repeat(BATCH), epoch_length=STEPS)
    return (time.perf_counter() - began) / STEPS


def main() -> None:
    rounds = [(moyo(), ignite()) for _ in range(ROUNDS)]
    ours, theirs = (1e6 * median(times) for times in zip(*rounds, strict=True))
    print(f"Moyo {ours:.1f} µs a step, Ignite {theirs:.1f}; medians of {ROUNDS} rounds")
    print(f"Moyo takes {median(one / other for one, other in rounds):.2f} of Ignite's time")


if __name__ == "__main__":
    main()
