"""Keeps the ranks of a synchronous run alike: at its start, between batches, and in their metrics."""

import math
import time
from typing import NamedTuple

import torch
import torch.distributed as dist

from forward_models.pool import derive_seed
from framework.distributed.group import Group
from framework.errors import UsageError
from framework.metrics import Meter
from framework.options import BUDGETS, PER_COMMAND
from framework.state import State

PER_MACHINE = (*PER_COMMAND, "nthread", "nprocess", "dataset_dir", "init_from")


class News(NamedTuple):
    """What any one rank can say for all."""

    signal: int
    save_due: bool
    testing: bool


def start_alike(state: State, group: Group) -> None:
    """Rank 0's models and folder, the same options, and a random stream of its own for each rank."""
    if group.size == 1:
        return
    everyone = group.gather({name: value for name, value in state.opt.to_dict().items() if name not in PER_MACHINE})
    for rank, options in enumerate(everyone):
        for name, value in everyone[0].items():
            if options.get(name) != value:
                raise UsageError(f"--{name} is {value} on rank 0, but {options.get(name)} on rank {rank}")
    share_models(state, group)
    if group.rank:
        torch.manual_seed(derive_seed(state.opt.seed, 2, group.rank))


def share_models(state: State, group: Group) -> None:
    if group.size > 1:
        state.agent.bundle.load_state_dict(group.broadcast(state.agent.bundle.state_dict()))


def agree(state: State, news: News) -> News:
    """Any rank can stop the run. The clock, the budget and the learning rates are rank 0's.

    This goes over gloo, so it does not wait for a GPU.
    """
    agent, group = state.agent, state.agent.group
    if group.size == 1:
        return news
    rates = agent.get_lr()
    first = [time.monotonic() - state.began, *(getattr(state.opt, name) or 0 for name in BUDGETS), *rates.values()]
    said = torch.tensor(
        [*news, state.stopped, *([-math.inf] * len(first) if group.rank else first)], dtype=torch.double
    )
    signal, save_due, testing, stopped, seconds, *rest = group.reduce(said, dist.ReduceOp.MAX).tolist()
    state.stopped, state.agreed_seconds = bool(stopped), seconds
    if group.rank:
        for name, budget in zip(BUDGETS, rest, strict=False):
            setattr(state.opt, name, (budget if name == "max_seconds" else int(budget)) or None)
        for key, rate in zip(rates, rest[len(BUDGETS) :], strict=True):
            agent.set_lr(rate, key)
    return News(int(signal), bool(save_due), bool(testing))


def pool_metrics(state: State) -> None:
    """Each rank takes an equal share of the sums of all, so that the means agree and pooling can be repeated."""
    group = state.agent.group
    if group.size > 1:
        everyone = group.gather({name: meter.state_dict() for name, meter in state.meters.items()})
        for name in state.meters:
            parts = [meters[name] for meters in everyone]
            if any(part != parts[0] for part in parts):
                state.meters[name] = Meter.share_of(parts, group.size)
