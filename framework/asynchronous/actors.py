"""Rollouts from actors that run ahead of the learner, on weights that are a few updates old."""

from collections.abc import Callable, Iterator
from typing import Any

import optree
import torch

from framework.asynchronous.stream import AsyncStream
from framework.io.tensors import to_device
from framework.streams import sizes
from framework.streams.rollouts import OnPolicyStream
from framework.streams.stream import Batch


class ActorRollouts(OnPolicyStream, AsyncStream):
    """[--rollout_length, environments], with `log_prob`, `actor_env`, and `lag`: the updates since the weights left.

    An actor gets fresh weights when its rollout is taken, and gathers the next while the learner works.
    """

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        size, space = self.agent.rule.opt.batchsize, self.agent.actor.observation_space
        row = 0 if space is None else sizes.transition_bytes(space)
        sizes.require(size * (row + sizes.update_bytes(self.agent, None)), "batchsize", size)

    def handle(self, stream: Any, sample: dict[str, Any]) -> dict[str, Any]:
        state, (length, width) = stream.state, sample["r"].shape
        actor_env = torch.tensor([(state.rank, env) for env in range(width)]).expand(length, -1, -1)
        version = torch.full((length, width), state.version)
        return {**sample, "actor_env": actor_env, "version": version}

    def batches(self) -> Iterator[Batch]:
        rollouts, count = [], 0
        while self.epoch_goes_on():
            rollout, steps = self.listen()
            rollouts += [] if rollout is None else [to_device(rollout, self.agent.device)]
            count += steps
            if not rollouts or count < self.agent.rule.opt.batchsize:
                yield None, 0
                continue
            sample: Any = optree.tree_map(lambda *parts: torch.cat(parts, dim=1), *rollouts)
            sample["lag"] = self.state.step - sample.pop("version")
            yield sample, count
            rollouts, count = [], 0
