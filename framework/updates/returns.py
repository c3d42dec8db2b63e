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


def discounted_sums(x_t: Tensor, ended_t: Tensor, decay: Tensor | float) -> Tensor:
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


def vtrace(
    r_t: Tensor,
    terminated_t: Tensor,
    truncated_t: Tensor,
    v_t: Tensor,
    v_tp1: Tensor,
    log_rho_t: Tensor,
    gamma: float,
    lambda_: float,
    clip_rho: float,
    clip_pg_rho: float,
) -> tuple[Tensor, Tensor]:
    """The value's targets and the policy's advantages (Espeholt et al. 2018, section 4), with c̄ = 1.

    `log_rho_t` is the log of the learner's probability of each action over the actor's.
    """
    same_shape(r=r_t, value=v_t, log_rho=log_rho_t)
    rho_t, ended_t = log_rho_t.exp(), terminated_t.bool() | truncated_t.bool()
    errors = td_target(r_t, terminated_t, gamma, v_tp1) - v_t
    correction_t = discounted_sums(rho_t.clamp(max=clip_rho) * errors, ended_t, gamma * lambda_ * rho_t.clamp(max=1))
    correction_tp1 = torch.cat([correction_t[1:], torch.zeros_like(correction_t[:1])]) * ~ended_t
    return v_t + correction_t, rho_t.clamp(max=clip_pg_rho) * (errors + gamma * correction_tp1)


def explained_variance(values: Tensor, targets: Tensor) -> Tensor:
    """1 for a perfect critic, and 0 for a constant one. It stops at -1, so that no batch swamps a mean."""
    unexplained = (targets - values).var(correction=0) / targets.var(correction=0).clamp(min=1e-12)
    return (1 - unexplained).clamp(min=-1)


def standardize(x: Tensor) -> Tensor:
    if x.numel() < 2:
        return x
    spread, mean = torch.std_mean(x)
    return (x - mean) / spread.clamp(min=1e-8)
