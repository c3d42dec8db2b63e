"""The behaviour policy of the off-policy rules."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from framework.acting.policy import ActorPolicy, Extras
from framework.capture.hooks import live, recording
from framework.config.experience import EpsilonOptions, NoiseShareOptions
from framework.config.options import view
from framework.config.run import RunOptions


class EpsilonGreedy(ActorPolicy):
    """A share --eps of the actions is uniform. The extra `explored` marks all that differ from the greedy one.

    With --eps_repeat, a uniform action is kept for a log-uniform number of steps, much as in Dabney et al. (2021,
    "Temporally-extended ε-greedy exploration"). The carry holds the steps that are left, and the random numbers that
    chose the action: under a mask, they choose among the actions that are then legal.
    """

    _progress = 1.0

    @property
    def eps(self) -> float:
        opt = view(self.actor.opt, EpsilonOptions)
        if opt.eps_start is None or not opt.eps_fraction:
            return opt.eps
        return opt.eps + (opt.eps_start - opt.eps) * max(1 - self._progress / opt.eps_fraction, 0)

    @property
    def sampled_share(self) -> float:
        """Under --sampling random, the share of the actions that is drawn and not greedy."""
        return 1.0

    def anneal(self, progress: float) -> None:
        self._progress = progress

    def metrics(self) -> dict[str, float]:
        return {"eps": self.eps} if self.eps else {}

    def initial_memory(self, count: int) -> Any:
        """A lone step cannot repeat an action, so it must explore with the whole chance `eps`."""
        return super().initial_carry(count)

    def initial_carry(self, count: int) -> Any:
        if width := self._repeated_width:
            return torch.zeros(count, 1 + width, device=self.actor.device)
        return self.initial_memory(count)

    def takes(self, carry: Any) -> bool:
        return isinstance(carry, Tensor) == bool(self._repeated_width)

    @property
    def _repeated_width(self) -> int | None:
        repeats = view(self.actor.opt, EpsilonOptions).eps_repeat > 1 and not self.actor.bundle.recurrent
        return self.actor.codec.width if repeats else None

    def act(self, obs: Any, mask: Tensor | None, carry: Any) -> tuple[Tensor, Extras, Any]:
        if not isinstance(carry, Tensor):
            return super().act(obs, mask, carry)
        actor, sampling = self.actor, self.sampling or view(self.actor.opt, RunOptions).sampling
        with actor.bundle.inference(actor.name):
            distribution = actor.distribution(actor.bundle.output(actor.name, obs), mask)
            greedy = distribution.mode()
            action = self._own_choice(distribution, greedy, "max" if sampling == "uniform" else sampling)
            carry = self._go_on(carry, sampling == "uniform")
            if recording() or not carry.is_cpu or max(carry[:, 0].tolist()) > 0:
                numbers = carry[:, 1:]
                repeated = distribution.favourite(numbers) if actor.codec.discrete else 2 * numbers - 1
                action = torch.where((carry[:, 0] > 0).view(-1, *[1] * (action.ndim - 1)), repeated, action)
        return actor.codec.decode(action), _explored(action, greedy), carry

    def _go_on(self, carry: Tensor, always: bool) -> Tensor:
        """The carry for this step. Repeats start so rarely that their share of all steps is `eps`."""
        opt = view(self.actor.opt, EpsilonOptions)
        longest = live(lambda: 1 if always and opt.eps_if_sparse else opt.eps_repeat)
        chance = 1.0 if always else live(lambda: 0.0 if self.sampling else self._chance_to_start())
        left, numbers = carry[:, :1] - 1, torch.rand(len(carry), 1 + carry.shape[1], device=carry.device)
        starts = (left <= 0) & (numbers[:, :1] < chance)
        fresh = torch.cat([((longest + 1) ** numbers[:, 1:2]).floor(), numbers[:, 2:]], 1)
        return torch.where(starts, fresh, torch.cat([left.clamp(min=0), carry[:, 1:]], 1))

    def _chance_to_start(self) -> float:
        eps, longest = self.eps, view(self.actor.opt, EpsilonOptions).eps_repeat
        mean_steps = longest - math.lgamma(longest + 1) / math.log(longest + 1)
        return eps / (eps + mean_steps * (1 - eps))

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        action = self._own_choice(distribution, greedy := distribution.mode(), sampling)
        if not self.sampling and (recording() or self.eps):
            eps = live(lambda: self.eps)
            action = _mix(lambda: self.uniform(distribution), action, eps)
        return action, _explored(action, greedy)

    def _own_choice(self, distribution: Any, greedy: Tensor, sampling: str) -> Tensor:
        if sampling == "uniform":
            return self.uniform(distribution)
        return greedy if sampling == "max" else _mix(distribution.sample, greedy, self.sampled_share)


class OccasionalNoise(EpsilonGreedy):
    @property
    def sampled_share(self) -> float:
        return view(self.actor.opt, NoiseShareOptions).explore_rate


def _explored(action: Tensor, greedy: Tensor) -> Extras:
    differs = action != greedy
    return {"explored": differs if differs.ndim == 1 else differs.any(1)}


def _mix(sometimes: Callable[[], Tensor], otherwise: Tensor, chance: Tensor | float) -> Tensor:
    if isinstance(chance, Tensor):  # while recording
        coins = torch.rand(len(otherwise), *[1] * (otherwise.ndim - 1), device=otherwise.device)
        return torch.where(coins < chance, sometimes(), otherwise)
    if chance >= 1:
        return sometimes()
    coins = torch.rand(otherwise.shape[0])
    if min(coins.tolist()) >= chance:  # as most steps are
        return otherwise
    chosen = (coins < chance).to(otherwise.device).view(-1, *[1] * (otherwise.ndim - 1))
    return torch.where(chosen, sometimes(), otherwise)
