import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from framework.errors import UsageError
from tests.toy_envs import Bits, Counting, assert_resumes_exactly, run, samples_of


class Line(gym.Env):
    """It achieves [step, episode's tag], and never its goal. It falls off at step 5, or is cut at step 4."""

    observation_space = spaces.Dict(dict.fromkeys(["achieved_goal", "desired_goal"], spaces.Box(-1, 1e6, (2,))))
    action_space = spaces.Discrete(2)
    compute_reward, compute_terminated = Bits.compute_reward, Bits.compute_terminated

    def look(self):
        return {"achieved_goal": self.place, "desired_goal": -np.ones(2, np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.float32([0, self.np_random.integers(10**6)])
        return self.look(), {}

    def step(self, action):
        self.place[0] += 1
        return self.look(), -1.0, self.place[0] == 5, self.place[0] == 4 and self.place[1] % 2, {}


@pytest.mark.parametrize("capacity", [14, 1000])
def test_goals_come_from_later_in_the_same_episode(capacity):
    samples = samples_of(Line, "q_learning", her=True, batchsize=200, replay_capacity=capacity)
    goal, goal_next, reached = (
        torch.cat([each[key][part] for each in samples])
        for key, part in (("s", "desired_goal"), ("s_next", "desired_goal"), ("s_next", "achieved_goal"))
    )
    r, terminated, truncated = (torch.cat([each[key] for each in samples]) for key in ("r", "terminated", "truncated"))
    new, met = goal[:, 0] >= 0, (goal == reached).all(1)
    assert new.float().mean() == pytest.approx(0.8, abs=0.03)
    assert torch.equal(goal, goal_next) and torch.equal(goal[new, 1], reached[new, 1])
    assert set((goal[new, 0] - reached[new, 0]).tolist()) == {0, 1, 2, 3, 4}
    assert torch.equal(r, met.float() - 1)
    assert torch.equal(terminated, met | (reached[:, 0] == 5))
    assert not (terminated & truncated).any()


@pytest.mark.long
def test_it_learns_a_goal_that_chance_hardly_finds():
    sizes = {"total_steps": 8000, "epoch_size": 8000, "episodes": 50, "batchsize": 128, "hidden_sizes": (128,)}
    pace = {"opt_interval": 4, "alpha": 5e-3, "gamma": 0.9, "info_keys": ("is_success",)}
    assert run(lambda: Bits(8), "double_q_learning", her=True, **sizes, **pace).test_errs["is_success"] >= 0.8


@pytest.mark.parametrize("more", [{}, {"prioritized": True}])
def test_it_resumes_to_the_same_bits(more):
    assert_resumes_exactly(Bits, "q_learning", her=True, **more)


class OneAtATime(Bits):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal) - 1.0


@pytest.mark.parametrize(
    ("make", "more", "message"),
    [
        (Counting, {}, "needs a goal environment"),
        (OneAtATime, {}, "a reward for each of 8 goals"),
        (lambda: gym.wrappers.TransformReward(Bits(), lambda r: 3 * r), {}, "reward -3, but compute_reward gives -1"),
        (lambda: gym.vector.SyncVectorEnv([Bits]), {}, "needs single environments"),
        (Bits, {"return_steps": 3}, "--return_steps 1"),
    ],
)
def test_what_it_cannot_relabel_is_refused(make, more, message):
    with pytest.raises(UsageError, match=message):
        run(make, "q_learning", her=True, **more)
