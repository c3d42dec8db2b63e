"""CACLA (van Hasselt and Wiering 2007) with replay and a pool of critics, as in Peng et al.'s DeepTerrainRL."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import optree

from framework.config.defaults import Data, Fact
from framework.config.experience import NoiseShareOptions
from framework.config.flags import flag
from framework.config.options import Options, view
from framework.config.rules import PLAIN_BATCHES
from framework.config.spaces_to_search import RATE
from framework.errors import UsageError
from framework.updates.algorithms.ddpg import DeterministicOptions
from framework.updates.deferred import nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles import Bundle
    from bundles.control import Networks


@dataclass
class CaclaOptions(NoiseShareOptions, DeterministicOptions):
    """CACLA."""

    num_critics: int = flag(2, "the number of state-value networks", gt=0, le=1024)
    reward_mode: Literal["discounted", "average"] = flag(
        "discounted", "average uses no discount, and subtracts the average reward"
    )
    avg_reward_step: float = flag(0.01, "the step size of the average reward's estimate", ge=0, le=1)

    @property
    def critics(self) -> list[str]:
        return [f"value{number + 1}" for number in range(self.num_critics)]

    @property
    def batches_per_update(self) -> int:
        return self.num_critics

    @property
    def discount(self) -> float:
        return 1.0 if self.reward_mode == "average" else self.gamma


class Cacla(Rule[CaclaOptions]):
    """A sample is the critics' batches, end to end. Without --tau or --target_interval, each is its own target."""

    name = "cacla"
    data = Data.ENVIRONMENT
    options = CaclaOptions
    defaults = {
        "sampling": "random",
        "total_steps": 200_000,
        "epoch_size": 10_000,
        "num_forward_models": 8,
        "gamma": 0.95,
        "alpha": 1e-3,
        "critic_alpha": 3e-3,
        "schedule": "linear",
        "replay_capacity": 20_000,
        "warmup": 2000,
        "opt_interval": 8,
        "action_noise": 0.5,
        "normalize_obs": True,
    }
    cases = {Fact.OWN_RULE: PLAIN_BATCHES}
    search_space = {"alpha": RATE, "critic_alpha": RATE, "action_noise": [0.1, 0.2, 0.4]}
    takes_extra_loss = False
    stream = "replay"
    policy = "exploration:OccasionalNoise"
    continuous = "Deterministic"
    discrete = False

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        critics = view(opt, CaclaOptions).critics
        return {"policy": networks.deterministic_policy(), **{name: networks.value() for name in critics}}

    @classmethod
    def complete_bundle(cls, bundle: Bundle, opt: Options) -> None:
        for name in view(opt, CaclaOptions).critics if opt.tau or opt.target_interval else ():
            bundle.add_target_network(name)

    def check(self) -> None:
        self.require("policy", *self.opt.critics)
        if self.opt.reward_mode == "discounted" and self.opt.gamma == 1:
            raise UsageError("cacla scales rewards by 1 - gamma, which is 0 at --gamma 1: use --reward_mode average")
        if self.run.sampling == "max" and not self.opt.eps:
            raise UsageError("cacla's actor learns from exploratory actions: use --sampling random, or --eps")

    def _target(self, name: str, batch: Sample, average_reward: Tensor | float) -> Tensor:
        if self.opt.reward_mode == "average":
            r = batch["r"] - average_reward * batch.get("steps", 1)
        else:
            r = (1 - self.opt.gamma) * batch["r"]
        with torch.no_grad():
            next_value = self.bundle.output(off_policy.target_or_self(self, name), batch["s_next"])
        return off_policy.bootstrap(self, {**batch, "r": off_policy.scaled(self, r)}, next_value)

    def update(self, sample: Any) -> dict[str, Any]:
        mean_reward = self.learner.group.mean((sample["r"].float() / sample.get("steps", 1)).mean())
        saved, metrics = self.learner.saved, {}
        average = saved["average_reward"] = saved.pop("warmup_reward", saved.get("average_reward", mean_reward))
        losses, better = self._critic_step(sample, torch.as_tensor(average).to(mean_reward))
        if self.learner.training:
            metrics = self._teach_actor(sample, better)
            saved["average_reward"] = average + self.opt.avg_reward_step * (mean_reward - average)
        off_policy.update_targets(self)
        if self.opt.reward_mode == "average":
            metrics["average_reward"] = saved["average_reward"]
        return losses | metrics

    @captured
    def _critic_step(self, sample: Any, average: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The metrics, and the actions that all critics then find better than expected."""
        names, losses = self.opt.critics, []
        size = max(len(sample["r"]) // len(names), 1)
        for number, name in enumerate(names):
            batch: Any = optree.tree_map(itemgetter(slice(number * size, (number + 1) * size)), sample)
            value = self.bundle.output(name, batch["s"])
            target = self._target(name, batch, average)
            losses.append(off_policy.critic_loss(self, nn.functional.mse_loss, batch, value, target))
        self.learner.update(loss := torch.stack(losses).sum(), *names)
        with self.bundle.inference():
            errors = [self._target(name, sample, average) - self.bundle.output(name, sample["s"]) for name in names]
        metrics = {"value": loss / len(names), **off_policy.td_errors(self, torch.zeros_like(errors[0]), *errors)}
        return metrics, (torch.stack(errors) > 0).all(0) & sample.get("explored", True)

    @captured
    def _actor_step(self, batch: Sample) -> Tensor:
        self.learner.update(
            loss := nn.functional.mse_loss(self.bundle.output("policy", batch["s"]), batch["a"]), "policy"
        )
        return loss

    def _teach_actor(self, sample: Sample, better: Tensor) -> dict[str, Any]:
        from framework.learning.metrics import Latest

        found: Any = {"s": sample["s"], "a": self.actor.codec.encode(sample["a"])}
        group = self.learner.group
        queue = group.join_rows(optree.tree_map(itemgetter(better), found))  # one queue, so all ranks step together
        if "queue" in self.learner.saved:
            queue = optree.tree_map(lambda old, new: torch.cat([old, new]), self.learner.saved["queue"], queue)
        metrics, size = {"improving": better.float().mean()}, self.opt.batchsize
        ours = group.part(size)
        while len(queue["a"]) >= size:
            batch: Any = optree.tree_map(itemgetter(slice(ours.start, ours.stop)), queue)
            queue = optree.tree_map(itemgetter(slice(size, None)), queue)
            metrics["policy"] = self._actor_step(batch)
            self.learner.count("actor_iterations")
        self.learner.saved["queue"] = queue
        return {**metrics, "actor_iterations": Latest(self.learner.saved.get("actor_iterations", 0))}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        """The mean of the pool, or of the part of it that was loaded."""
        names = [name for name in self.opt.critics if name in self.bundle] or self.opt.critics
        return off_policy.unscaled(self, torch.stack([self.bundle.output(name, s) for name in names]).mean(0))
