"""Returns and advantages, as pure functions. Rollouts are [T, N], and a suffix such as `_tp1` is the time index."""

import torch
from torch import Tensor

from bundles import BundleError


def same_shape(**tensors: Tensor) -> None:
    """Tensors of different shapes would broadcast into a wrong loss without an error."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise BundleError(f"these should have one shape: {shapes}")


def td_target(r_t: Tensor, terminated_t: Tensor, discount_t: Tensor | float, v_tp1: Tensor) -> Tensor:
    """Only termination stops the bootstrap: after a time limit, the last observation still has a value."""
    same_shape(r=r_t, terminated=terminated_t, next_value=v_tp1)
    return r_t + torch.where(terminated_t.bool(), 0.0, discount_t * v_tp1)


def discounted_sums(x_t: Tensor, ended_t: Tensor, decay: float) -> Tensor:
    """x_t + decay × x_t+1 + …, up to the end of the episode or of the rollout. Over rewards, the reward-to-go."""
    same_shape(x=x_t, ended=ended_t)
    sums, after = [], torch.zeros_like(x_t[0])
    for x, carry in zip(reversed(x_t.unbind()), reversed((decay * ~ended_t.bool()).unbind()), strict=True):
        after = torch.addcmul(x, carry, after)
        sums.append(after)
    return torch.stack(sums[::-1])


def gae(
    r_t: Tensor, terminated_t: Tensor, truncated_t: Tensor, v_t: Tensor, v_tp1: Tensor, gamma: float, lambda_: float
) -> Tensor:
    """Generalized advantage estimates (Schulman et al. 2016). With `lambda_` 1, the n-step return less the value."""
    same_shape(r=r_t, value=v_t)
    errors = td_target(r_t, terminated_t, gamma, v_tp1) - v_t
    return discounted_sums(errors, terminated_t.bool() | truncated_t.bool(), gamma * lambda_)


def running_returns(r_t: Tensor, ended_t: Tensor, gamma: float, before: Tensor) -> tuple[Tensor, Tensor]:
    """The discounted sum of each episode's rewards so far, and the `before` of the next rollout."""
    sums = []
    for r, carry in zip(r_t, gamma * ~ended_t.bool(), strict=True):
        sums.append(r + before)
        before = sums[-1] * carry
    return torch.stack(sums), before


def standardize(x: Tensor) -> Tensor:
    if x.numel() < 2:
        return x
    spread, mean = torch.std_mean(x)
    return (x - mean) / (spread + 1e-8)
