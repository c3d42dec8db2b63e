"""Losses, as pure functions."""

import torch
from torch import Tensor

from framework.updates.returns import same_shape


def policy_gradient_loss(log_prob_t: Tensor, advantage_t: Tensor) -> Tensor:
    """Its gradient is REINFORCE's (Williams 1992)."""
    same_shape(log_prob=log_prob_t, advantage=advantage_t)
    return -(log_prob_t * advantage_t).mean()


def clipped_surrogate_loss(ratio_t: Tensor, advantage_t: Tensor, clip: float) -> Tensor:
    """PPO's objective, negated (Schulman et al. 2017, equation 7)."""
    same_shape(ratio=ratio_t, advantage=advantage_t)
    cost_t = -advantage_t
    with torch.no_grad():  # where the clipped term is the one that counts, it has no gradient
        clipped_t = ratio_t.clamp(1 - clip, 1 + clip) * cost_t
    plain_t = ratio_t * cost_t
    # The two are equal within the clip range, where maximum (and from torch 2.14 clamp) would halve the gradient.
    return plain_t.where(plain_t >= clipped_t, clipped_t).mean()
