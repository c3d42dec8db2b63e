"""Hindsight experience replay (Andrychowicz et al. 2017): goals become what the episode went on to achieve."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
import optree

from forward_models.kernels import kernel
from framework.buffers.endings import Ending
from framework.buffers.replay import n_step
from framework.buffers.storage import FrameStorage
from framework.errors import UsageError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
HORIZON = 1000  # steps that a goal may lie ahead, which bounds the cost in an endless episode


@kernel
def _steps_left(valid: np.ndarray, stride: int, size: int, first: np.ndarray, counts: np.ndarray) -> None:
    """The stored transitions of each one's episode, from that one on."""
    for row in range(len(first)):
        count, index = 0, first[row]
        while count < HORIZON and valid[index]:
            count, index = count + 1, (index + stride) % size
        counts[row] = count


def _method(env: gym.Env, name: str) -> Any:
    inner = getattr(env.unwrapped, "model", None)  # a plain forward model
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else getattr(inner, name, None)


class Hindsight:
    """The paper's "future" strategy. `env` only lends its functions of goals, and is never stepped."""

    def __init__(self, env: gym.Env, share: Callable[[], float], random: np.random.Generator, ending: Ending) -> None:
        parts = getattr(env.observation_space, "spaces", None)
        self._reward, self._terminated = _method(env, "compute_reward"), _method(env, "compute_terminated")
        if not (isinstance(parts, dict) and {ACHIEVED, DESIRED} <= parts.keys() and self._reward):
            raise UsageError(
                f"--her needs a goal environment: Dict observations with {ACHIEVED} and {DESIRED}, "
                f"and a method compute_reward({ACHIEVED}, {DESIRED}, info)"
            )
        self._share, self._random, self._checked = share, random, False
        self._ending = ending

    def __call__(self, storage: FrameStorage, indices: np.ndarray) -> dict[str, Any]:
        sample = n_step(storage, indices, 1, 1.0)
        s, s_next = sample["s"], sample["s_next"]
        if not self._checked:
            self._check(sample)
        rows = np.flatnonzero(self._random.random(len(indices)) < self._share())
        if not len(rows):
            return sample
        _steps_left(storage.valid, storage.envs, storage.size, indices[rows], left := np.empty(len(rows), np.int64))
        later = storage.following(indices[rows], 1 + (self._random.random(len(rows)) * left).astype(int))
        goals, achieved = storage.observe(later)[ACHIEVED], _rows(s_next[ACHIEVED], rows)
        real_rewards = sample["r"][rows]
        sample["r"][rows] = self._rewards(achieved, goals)
        if self._terminated:
            ended = sample["terminated"][rows]
            # A termination that the old goal does not explain, such as a fall, still holds.
            ended[ended] = ~self._ends(_rows(achieved, ended), _rows(s_next[DESIRED], rows[ended]))
            sample["terminated"][rows] = ended | self._ends(achieved, goals)
        else:
            fell = sample["terminated"][rows] & ~self._ending.is_goal(real_rewards)
            sample["terminated"][rows] = fell | self._ending.is_goal(sample["r"][rows])
        sample["truncated"] &= ~sample["terminated"]
        for obs in (s, s_next):
            optree.tree_map(lambda old, new: old.__setitem__(rows, new), obs[DESIRED], goals)
        return sample

    def _rewards(self, achieved: Any, goals: Any) -> np.ndarray:
        count = len(optree.tree_leaves(goals)[0])
        try:
            rewards = np.asarray(self._reward(achieved, goals, np.array([{} for _ in range(count)])))
        except Exception as error:
            error.add_note("--her calls compute_reward on a batch of goals, with an empty info for each")
            raise
        if rewards.shape != (count,):
            raise UsageError(
                f"--her: compute_reward must give a reward for each of {count} goals, not shape {rewards.shape}; "
                "reduce over axis=-1"
            )
        return rewards

    def _ends(self, achieved: Any, goals: Any) -> np.ndarray:
        """One at a time, since Gymnasium-Robotics' compute_terminated takes no batch."""
        if isinstance(goals, np.ndarray):
            pairs: Any = zip(achieved, goals, strict=True)
        else:
            pairs = (_rows((achieved, goals), row) for row in range(len(optree.tree_leaves(goals)[0])))
        return np.array([self._terminated(*pair, {}) for pair in pairs], bool)

    def _check(self, sample: dict[str, Any]) -> None:
        """A wrapper that changes rewards or goals would make the relabelled ones disagree with the real ones."""
        rewards = self._rewards(sample["s_next"][ACHIEVED], sample["s_next"][DESIRED])
        if (wrong := ~np.isclose(rewards, sample["r"], rtol=1e-3, atol=1e-5)).any():
            raise UsageError(
                f"--her: a step gave the reward {sample['r'][wrong][0]:g}, but compute_reward gives "
                f"{rewards[wrong][0]:g} for its goals. The reward must follow from the goals alone"
            )
        self._checked = True


def _rows(tree: Any, rows: Any) -> Any:
    return optree.tree_map(itemgetter(rows), tree)
