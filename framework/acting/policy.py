"""Policies: how actions are chosen. Exploration, recurrence and search are all policies."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from framework.acting.actor import Actor
from framework.config.options import view
from framework.config.run import RunOptions

Extras = dict[str, Tensor]  # a row an environment; they join the samples


class Policy(ABC):
    @abstractmethod
    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        """Actions for a batch, in the environment's units and not yet clipped; extras; and the next carry."""

    def initial_carry(self, count: int) -> Any:
        """What it remembers at the start of so many episodes: tensors, batch first, or None."""
        return None

    def with_sampling(self, sampling: str) -> "Policy":
        """The same policy and carry, with another --sampling: `max` for tests, `uniform` for a warm-up."""
        return self

    def anneal(self, progress: float) -> None:  # noqa: B027
        """Follow the share of the budget that is spent."""

    def metrics(self) -> dict[str, float]:
        return {}


class ActorPolicy(Policy):
    """Chooses from the actor's distribution by `sampling`, which is --sampling unless given."""

    def __init__(self, actor: Actor, sampling: str | None = None) -> None:
        self.actor, self.sampling = actor, sampling

    def with_sampling(self, sampling: str) -> Policy:
        return (ActorPolicy if sampling == "max" else type(self))(self.actor, sampling)

    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        actor, run = self.actor, view(self.actor.opt, RunOptions)
        with actor.bundle.inference(name := actor.name):
            output = actor.bundle.output(name, obs)
            if actor.regression:
                return output, {}, carry
            action, extras = self.choose(actor.distribution(output, mask), self.sampling or run.sampling)
        return actor.codec.decode(action), extras, carry

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        """In the networks' units."""
        if sampling == "uniform":
            return self.uniform(distribution), {}
        return (distribution.mode() if sampling == "max" else distribution.sample()), {}

    def uniform(self, distribution: Any) -> Tensor:
        discrete = self.actor.codec.discrete
        return distribution.uniform() if discrete else torch.empty_like(distribution.mode()).uniform_(-1, 1)
