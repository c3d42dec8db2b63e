"""CACLA (van Hasselt and Wiering 2007) with replay and a pool of critics, as in Peng et al.'s DeepTerrainRL."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import optree
import torch
from torch import Tensor, nn

from bundles.bundle import TARGET
from bundles.control import Networks
from framework.acting.distributions import Deterministic
from framework.config.experience import ReplayOptions
from framework.config.flags import flag
from framework.errors import UsageError
from framework.learning.metrics import Latest
from framework.streams.replay import Replay
from framework.updates import off_policy
from framework.updates.rule import CriticOptions, Rule, Sample


@dataclass
class Settings:
    """CACLA."""

    num_critics: int = flag(2, "state-value networks in the pool", gt=0)
    explore_rate: float = flag(0.9, "the share of actions that get noise", gt=0, le=1)
    reward_mode: Literal["discounted", "average"] = flag("discounted", "average uses γ = 1 and r − ρ")
    avg_reward_step: float = flag(0.01, "how far ρ moves toward each batch's mean reward", ge=0, le=1)


def critic_names(opt: Any) -> list[str]:
    return [f"value{number + 1}" for number in range(opt.num_critics)]


class Cacla(Rule):
    """A sample is the critics' batches, end to end. Without --tau or --target_interval, each is its own target."""

    settings = (ReplayOptions, Settings, off_policy.TargetOptions, off_policy.NoiseOptions, CriticOptions)
    train_stream, head, discrete = Replay, Deterministic, False
    defaults = {
        "total_steps": 200_000,
        "epoch_size": 10_000,
        "num_forward_models": 8,
        "gamma": 0.95,
        "schedule": "linear",
        "alpha": 1e-3,
        "critic_alpha": 3e-3,
        "replay_capacity": 20_000,
        "warmup": 2000,
        "opt_interval": 8,
        "action_noise": 0.5,
        "normalize_obs": True,
    }

    @staticmethod
    def models(networks: Networks, opt: Any) -> dict[str, nn.Module]:
        return {"policy": networks.deterministic_policy(), **{name: networks.value() for name in critic_names(opt)}}

    def complete_bundle(self) -> None:
        for name in critic_names(self.opt) if self.opt.tau or self.opt.target_interval else ():
            self.bundle.add_target_network(name)

    def check(self) -> None:
        self.require("policy", *critic_names(self.opt))
        if self.opt.reward_mode == "discounted" and self.opt.gamma == 1:
            raise UsageError("at --gamma 1, cacla's (1 − γ)r is always 0: use --reward_mode average")
        if self.opt.sampling == "max" and not self.opt.eps:
            raise UsageError("cacla's actor learns from exploratory actions: use --sampling random, or --eps")

    @property
    def replay_batches(self) -> int:
        return self.opt.num_critics

    @property
    def discount(self) -> float:
        return 1.0 if self.opt.reward_mode == "average" else self.opt.gamma

    def warmed_up(self, mean_reward: float) -> None:
        self.saved["average_reward"] = mean_reward

    def _target(self, name: str, batch: Sample) -> Tensor:
        if self.opt.reward_mode == "average":
            r = batch["r"] - self.saved["average_reward"] * batch.get("steps", 1)
        else:
            r = (1 - self.opt.gamma) * batch["r"]
        with torch.no_grad():
            next_value = self.bundle.output(TARGET + name if TARGET + name in self.bundle else name, batch["s_next"])
        return off_policy.bootstrap({**batch, "r": r}, self.discount, next_value)

    def update(self, sample: Any) -> dict[str, Any]:
        names, metrics = critic_names(self.opt), {}
        mean_reward = self.agent.group.mean((sample["r"].float() / sample.get("steps", 1)).mean())
        average = self.saved.setdefault("average_reward", mean_reward)
        size = max(len(sample["r"]) // len(names), 1)
        losses = []
        for number, name in enumerate(names):
            batch: Any = optree.tree_map(itemgetter(slice(number * size, (number + 1) * size)), sample)
            losses.append(nn.functional.mse_loss(self.bundle.output(name, batch["s"]), self._target(name, batch)))
        loss = torch.stack(losses).sum()
        self.agent.update(loss, *names)
        if self.agent.training:
            metrics = self._teach_actor(sample)
            self.saved["average_reward"] = average + self.opt.avg_reward_step * (mean_reward - average)
        off_policy.update_targets(self)
        if self.opt.reward_mode == "average":
            metrics["average_reward"] = self.saved["average_reward"]
        return {"value": loss / len(names), **metrics}

    def _teach_actor(self, sample: Sample) -> dict[str, Any]:
        with self.bundle.inference():
            errors = [
                self._target(name, sample) - self.bundle.output(name, sample["s"]) for name in critic_names(self.opt)
            ]
        better = (torch.stack(errors) > 0).all(0) & sample.get("explored", True)
        found: Any = {"s": sample["s"], "a": self.agent.actor.units.encode(sample["a"])}
        group = self.agent.group
        queue = group.join_rows(optree.tree_map(itemgetter(better), found))  # one queue, so all ranks step together
        if "queue" in self.saved:
            queue = optree.tree_map(lambda old, new: torch.cat([old, new]), self.saved["queue"], queue)
        metrics, size = {"improving": better.float().mean()}, self.opt.batchsize
        ours = group.part(size)
        while len(queue["a"]) >= size:
            batch: Any = optree.tree_map(itemgetter(slice(ours.start, ours.stop)), queue)
            queue = optree.tree_map(itemgetter(slice(size, None)), queue)
            metrics["policy"] = nn.functional.mse_loss(self.bundle.output("policy", batch["s"]), batch["a"])
            self.agent.update(metrics["policy"], "policy")
            self.agent.count("actor_iterations")
        self.saved["queue"] = queue
        return {**metrics, "actor_iterations": Latest(self.saved.get("actor_iterations", 0))}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        """The mean of the pool, or of the part of it that was loaded."""
        names = [name for name in critic_names(self.opt) if name in self.bundle] or critic_names(self.opt)
        return torch.stack([self.bundle.output(name, s) for name in names]).mean(0)
