"""Policies: how actions are chosen. Exploration, recurrence and search are all policies."""

from abc import ABC, abstractmethod
from typing import Any

import optree
import torch
from torch import Tensor

from framework.acting.actor import Actor
from framework.config.options import view
from framework.config.run import RunOptions
from framework.errors import UsageError

Extras = dict[str, Any]  # tensors with a row an environment; they join the samples


class Policy(ABC):
    @abstractmethod
    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        """Actions for a batch, in the environment's units and not yet clipped; extras; and the next carry."""

    def initial_carry(self, count: int) -> Any:
        """What it remembers at the start of so many episodes: tensors, batch first, or None."""
        return None

    def initial_memory(self, count: int) -> Any:
        """The carry for acting outside a Collector: without what only steers exploration from step to step."""
        return self.initial_carry(count)

    def takes(self, carry: Any) -> bool:
        """False if a callback has changed the options, so that it needs another kind of carry."""
        return True

    def with_sampling(self, sampling: str) -> "Policy":
        """The same policy and carry, with another --sampling: `max` for tests, `uniform` for a warm-up."""
        return self

    def anneal(self, progress: float) -> None:  # noqa: B027
        """Follow the share of the budget that is spent."""

    def metrics(self) -> dict[str, float]:
        return {}


class Episode:
    """Acts on one batch after another, with the carry between them, and gives actions as the environment takes them."""

    def __init__(self, actor: Actor, policy: Policy) -> None:
        self._actor, self._policy, self._carry = actor, policy, None

    def _carry_for(self, s: Any) -> Any:
        count = len(optree.tree_leaves(s)[0])
        carry = self._policy.initial_memory(count) if self._carry is None else self._carry
        if any(len(leaf) != count for leaf in optree.tree_leaves(carry)):
            raise UsageError("the batch size cannot change within an episode: call start_episode for a new batch")
        return carry

    def __call__(self, s: Any, mask: Tensor | None) -> Any:
        action, _, self._carry = self._policy.act(s, mask, self._carry_for(s))
        return optree.tree_map(torch.from_numpy, self._actor.codec.whole(action.numpy(force=True)))


class EpisodeValues(Episode):
    def __call__(self, s: Any, mask: Tensor | None) -> Tensor:
        outputs, self._carry = self._actor.remember(s, self._carry_for(s), "value")
        return outputs["value"] / self._actor.bundle.reward_scaling.factor


class ActorPolicy(Policy):
    """Chooses from the actor's distribution by `sampling`, which is --sampling unless given."""

    def __init__(self, actor: Actor, sampling: str | None = None) -> None:
        self.actor, self.sampling = actor, sampling

    def with_sampling(self, sampling: str) -> Policy:
        return (ActorPolicy if sampling == "max" else type(self))(self.actor, sampling)

    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        actor, run = self.actor, view(self.actor.opt, RunOptions)
        bundle, name, before = actor.bundle, actor.name, carry
        with bundle.inference(None if bundle.recurrent else name):
            if bundle.recurrent:
                outputs, carry = actor.remember(obs, carry, name)
            output = outputs[name] if bundle.recurrent else bundle.output(name, obs)
            if actor.regression:
                return output, {}, carry
            action, extras = self.choose(actor.distribution(output, mask), self.sampling or run.sampling)
        return actor.codec.decode(action), extras | {"carry": before} if bundle.recurrent else extras, carry

    def initial_carry(self, count: int) -> Any:
        bundle = self.actor.bundle
        return {key: bundle.initial_carry(key, count) for key in bundle.recurrent} or None

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        """In the networks' units."""
        if sampling == "uniform":
            return self.uniform(distribution), {}
        return (distribution.mode() if sampling == "max" else distribution.sample()), {}

    def uniform(self, distribution: Any) -> Tensor:
        knows_how = hasattr(distribution, "uniform")
        return distribution.uniform() if knows_how else torch.empty_like(distribution.mode()).uniform_(-1, 1)


class BehaviourPolicy(ActorPolicy):
    """Notes the log-probability of each action, which the learner's newer weights could not give."""

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        action, _ = super().choose(distribution, sampling)
        return action, {"log_prob": distribution.log_prob(action)}
