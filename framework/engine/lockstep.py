"""Keeps the ranks of a synchronous run alike: at its start, between batches, and in their metrics."""

import math
import socket
from typing import Any

import torch
import torch.distributed as dist

from forward_models.seeds import derive_seed
from framework.callbacks.state import State
from framework.comm.group import Group
from framework.config import settle
from framework.config.flags import Trait
from framework.config.options import names_with
from framework.errors import UsageError
from framework.io import clock
from framework.io.generators import seed_all
from framework.learning.metrics import Meter


def _shared(state: State, options: dict[str, Any]) -> dict[str, Any]:
    local = names_with(state.opt, Trait.LOCAL)
    return {name: value for name, value in options.items() if name not in local}


def start_alike(state: State, group: Group) -> None:
    """Rank 0's agent, the same options, and a random stream of its own for each rank."""
    if group.size == 1:
        return
    everyone = group.gather(_shared(state, state.opt.to_dict()))
    for rank, options in enumerate(everyone):
        for name, value in everyone[0].items():
            if options.get(name) != value:
                raise UsageError(f"--{name} is {value} on rank 0, but {options.get(name)} on rank {rank}")
    if state.agent.learner.group.size > 1 and state.agent.device.type == "cuda":
        _connect_gpus(state.agent.device, group)
    share_agent(state, group)
    if group.rank:
        seed_all(derive_seed(state.opt.seed, 2, group.rank))


def _connect_gpus(device: torch.device, group: Group) -> None:
    """Now, while all ranks are here: NCCL's first call would wait for one that has failed."""
    cards = group.gather((socket.gethostname(), str(torch.cuda.get_device_properties(device).uuid)))
    if len(set(cards)) < len(cards):
        raise UsageError("two ranks have the same GPU: leave --device at auto, which gives each its own")
    group.reduce(torch.zeros(1, device=device))


def share_agent(state: State, group: Group) -> None:
    parts: list[Any] = [state.agent.bundle, state.agent.optimizers, state.agent.learner, state.agent.actor]
    for part in parts if group.size > 1 else ():
        saved = group.broadcast(part.state_dict())
        if group.rank:
            part.load_state_dict(saved)


def agree(state: State, *news: int) -> tuple[int, bool, bool]:
    """Any rank can give all its news: a signal, that a save is due, that it is still testing. It can also stop the run.

    The clock, the options and the learning rates are rank 0's. This goes over gloo, so it does not wait for a GPU.
    """
    agent, group = state.agent, state.agent.learner.group
    rates, options = agent.get_lr(), state.opt.scalars()
    first = [-math.inf] * (1 + len(rates)) if group.rank else [clock.now() - state.began, *rates.values()]
    said = torch.tensor([*news, state.stopped, options != state.agreed_options, *first], dtype=torch.double)
    signal, save_due, testing, stopped, changed, seconds, *agreed = group.reduce(said, dist.ReduceOp.MAX).tolist()
    state.stopped, state.agreed_seconds = bool(stopped), seconds
    agent.optimizers.rates.update(zip(rates, agreed, strict=True))
    if changed:
        settle.follow_callbacks(state.opt, group.broadcast(_shared(state, options)))
        state.agreed_options = state.opt.scalars()
    return int(signal), bool(save_due), bool(testing)


def pool_metrics(state: State) -> None:
    """Each rank takes an equal share of the sums of all, so that the means agree and pooling can be repeated."""
    group = state.agent.learner.group
    if group.size > 1:
        everyone = group.gather({name: meter.state_dict() for name, meter in state.meters.items()})
        for name in state.meters:
            parts = [meters[name] for meters in everyone]
            if any(part != parts[0] for part in parts):
                state.meters[name] = Meter.share_of(parts, group.size)
