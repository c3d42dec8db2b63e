import itertools

import pytest
import torch
from torch import tensor

from bundles import BundleError
from framework.learning.normalization import running_returns
from framework.updates.losses import clipped_surrogate_loss, policy_gradient_loss
from framework.updates.returns import discounted_sums, gae, standardize, td_target, vtrace


def test_only_termination_stops_the_bootstrap():
    assert td_target(tensor([1.0, 1]), tensor([False, True]), 0.5, tensor([10.0, torch.inf])).tolist() == [6, 1]


def test_reward_to_go_restarts_at_every_episode_end():
    # Episodes [1, 2], [4] and [8, 16]: 1 + 2/2, 2; 4; 8 + 16/2, 16.
    found = discounted_sums(tensor([1.0, 2, 4, 8, 16]), tensor([0, 1, 1, 0, 1]), 0.5)
    assert found.tolist() == [2, 2, 4, 16, 16]


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        # With r = 1, V = 2, V' = 8 and γ = 1/2, each error is 1 + 4 − 2 = 3, or 1 − 2 = −1 if terminal. γλ = 1/4.
        (False, False, [3 + 3.75 / 4, 3 + 3 / 4, 3]),
        (False, True, [3 + 3 / 4, 3, 3]),
        (True, False, [3 - 1 / 4, -1, 3]),
        (True, True, [3 - 1 / 4, -1, 3]),
    ],
)
def test_gae_when_the_middle_step_ends_an_episode(terminated, truncated, expected):
    ones = torch.ones(3)
    ends = tensor([False, terminated, False]), tensor([False, truncated, False])
    assert gae(ones, *ends, 2 * ones, 8 * ones, gamma=0.5, lambda_=0.5).tolist() == expected


def test_running_returns_carry_over_but_not_past_an_end():
    sums, carried = running_returns(tensor([2.0, 2, 4]), tensor([0, 1, 0]), 0.5, tensor(2.0))
    assert (sums.tolist(), carried) == ([2 + 2, 2 + 4 / 2, 4], 4 / 2)


def test_losses():
    assert policy_gradient_loss(tensor([-1.0, -2]), tensor([4.0, -1])) == (4 - 2) / 2
    # The lesser of ratio × A and clipped ratio × A: 1.25 (clipped), 0.5, −2, −0.75 (clipped).
    found = clipped_surrogate_loss(tensor([2, 0.5, 2, 0.5]), tensor([1.0, 1, -1, -1]), clip=0.25)
    assert found == -(1.25 + 0.5 - 2 - 0.75) / 4


def test_degenerate_inputs():
    assert standardize(torch.ones(3)).tolist() == [0, 0, 0]
    assert standardize(torch.ones(1)).tolist() == [1]
    with pytest.raises(BundleError, match=r"next_value \[2, 1\]"):
        td_target(torch.ones(2), torch.zeros(2), 0.9, torch.ones(2, 1))


@pytest.mark.parametrize(("clip_rho", "clip_pg_rho", "lambda_"), [(1, 1, 1), (2.5, 1.5, 0.8)])
def test_vtrace_equals_the_papers_sum_across_episode_ends(clip_rho, clip_pg_rho, lambda_):
    torch.manual_seed(0)
    length, width, gamma = 12, 6, 0.9
    r, v, v_next, log_rho = torch.randn(4, length, width, dtype=torch.double)
    terminated, truncated = torch.rand(2, length, width) < 0.15
    goes_on = ~(terminated | truncated)
    v_next[:-1] = torch.where(goes_on[:-1], v[1:], v_next[:-1])
    rho, bootstrap = log_rho.exp(), v_next * ~terminated

    def target(s, n):
        """v_s = V(x_s) + Σ_t γ^(t−s) (Π_{s≤i<t} c_i) ρ_t (r_t + γV(x_t+1) − V(x_t)), over the episode's steps."""
        last = next(t for t in range(s, length) if not goes_on[t, n] or t == length - 1)
        return v[s, n] + sum(
            gamma ** (t - s)
            * (lambda_ * rho[s:t, n].clamp(max=1)).prod()
            * min(clip_rho, rho[t, n])
            * (r[t, n] + gamma * bootstrap[t, n] - v[t, n])
            for t in range(s, last + 1)
        )

    targets, advantages = vtrace(r, terminated, truncated, v, v_next, log_rho, gamma, lambda_, clip_rho, clip_pg_rho)
    for s, n in itertools.product(range(length), range(width)):
        after = target(s + 1, n) if goes_on[s, n] and s + 1 < length else bootstrap[s, n]
        torch.testing.assert_close(targets[s, n], target(s, n))
        torch.testing.assert_close(advantages[s, n], min(clip_pg_rho, rho[s, n]) * (r[s, n] + gamma * after - v[s, n]))
