"""When the statistics of observation and reward normalization change. The Bundle keeps and applies them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from bundles.scaling import Moments, moments
from framework.learning.learner import Learner

REWARD_CLIP = 10.0
REPLAY_REWARD_RMS = 0.1  # with the usual discount, values are then at most about 10


def reward_moments(r: Tensor) -> Moments:
    """For a replay buffer, whose rewards are scaled and not centred: a shift would change the best policy."""
    return _sizes(r.float() / REPLAY_REWARD_RMS)


def _sizes(returns: Tensor) -> Moments:
    square = returns.square().mean()
    return len(returns), {0: (square, torch.zeros_like(square))}, set()


def observe_rewards(learner: Learner, r: Tensor) -> None:
    learner.observe("returns", [reward_moments(r)] if len(r) else [])


def observe_sizes(learner: Learner, returns: Tensor) -> None:
    """The bundle's `reward_scaling` then brings such numbers to a root mean square of 1."""
    learner.observe("returns", [_sizes(returns)] if len(returns) else [])


def fit_once(learner: Learner, batches: Iterable[Any]) -> None:
    """For the models that have no statistics yet."""
    learner.observe("warmup", [moments(s) for s in batches])


def before_rollout(learner: Learner, s: Any) -> list[Moments]:
    """What to add to the statistics after this rollout's update, which must see the policy as it acted.

    The first is added at once: an untrained policy hardly looks at its input, and should never learn from a raw one.
    """
    seen, fitted = [moments(s)], [scaling.fitted for scaling in learner.bundle.scaling.values()]
    if not all(fitted):
        learner.observe("warmup" if any(fitted) else "inputs", seen)
    return seen if any(fitted) else []


def normalized_rewards(learner: Learner, sample: dict[str, Any], gamma: float) -> Tensor:
    """A rollout's rewards, divided by the running standard deviation of the discounted return."""
    r = sample["r"].float()
    if learner.training:
        learner.observe(
            "returns", [moments(_returns_so_far(learner.saved, r, sample, gamma).flatten(), are_readings=False)]
        )
    return (r * learner.bundle.reward_scaling.factor).clamp(-REWARD_CLIP, REWARD_CLIP)


def _returns_so_far(saved: dict[str, Any], r: Tensor, sample: dict[str, Any], gamma: float) -> Tensor:
    """Each rollout goes on from the one before it of the same environments. A sample may join those of many actors."""
    ended = sample["terminated"].bool() | sample["truncated"].bool()
    origins = sample["actor_env"][0].tolist() if "actor_env" in sample else [(0, env) for env in range(r.shape[1])]
    starts = [place for place, (_, column) in enumerate(origins) if column == 0]
    parts = []
    for start, ours, ends in zip(starts, r.tensor_split(starts[1:], 1), ended.tensor_split(starts[1:], 1), strict=True):
        key = f"running_return{origins[start][0]}"
        before = saved.get(key)
        before = before if before is not None and before.shape == ours[0].shape else torch.zeros_like(ours[0])
        returns, saved[key] = running_returns(ours, ends, gamma, before)
        parts.append(returns)
    return torch.cat(parts, 1)


def running_returns(r_t: Tensor, ended_t: Tensor, gamma: float, before: Tensor) -> tuple[Tensor, Tensor]:
    """The discounted sum of each episode's rewards so far, and the `before` of the next rollout."""
    sums = []
    for r, carry in zip(r_t, gamma * ~ended_t.bool(), strict=True):
        sums.append(r + before)
        before = sums[-1] * carry
    return torch.stack(sums), before
