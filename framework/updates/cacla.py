"""CACLA (van Hasselt and Wiering 2007) with replay and a pool of critics, as in Peng et al.'s DeepTerrainRL."""

from operator import itemgetter
from typing import Any

import optree
import torch
from torch import Tensor, nn

from bundles import Bundle
from bundles.control import Networks
from bundles.outputs import TARGET
from framework.acting.distributions import Deterministic
from framework.acting.exploration import EpsilonGreedy
from framework.config.options import Options, view
from framework.config.rules import CaclaOptions
from framework.errors import UsageError
from framework.learning.metrics import Latest
from framework.updates import off_policy
from framework.updates.rule import Rule, Sample, captured


class CaclaPolicy(EpsilonGreedy):
    @property
    def sampled_share(self) -> float:
        return view(self.actor.opt, CaclaOptions).explore_rate


class Cacla(Rule[CaclaOptions]):
    """A sample is the critics' batches, end to end. Without --tau or --target_interval, each is its own target."""

    options, stream, policy = CaclaOptions, "replay", CaclaPolicy
    continuous, discrete = Deterministic, False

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
            next_value = self.bundle.output(TARGET + name if TARGET + name in self.bundle else name, batch["s_next"])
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
