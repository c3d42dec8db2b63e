"""What ends the episodes of a goal environment."""

import math

import numpy as np


class Ending:
    """Whether reaching a goal ends an episode, as the real steps show it, for want of a `compute_terminated`.

    It does if steps have ended an episode with a higher reward than any that let one go on. Other endings are falls.
    While every step has had the same reward, no goal has been reached, and one is taken to end the episode.
    """

    def __init__(self) -> None:
        self._best_ending = self._best_going_on = -math.inf
        self._worst_going_on = math.inf

    def see(self, r: np.ndarray, terminated: np.ndarray, valid: np.ndarray) -> None:
        self._best_ending = float(r[valid & terminated].max(initial=self._best_ending))
        self._best_going_on = float(r[valid & ~terminated].max(initial=self._best_going_on))
        self._worst_going_on = float(r[valid & ~terminated].min(initial=self._worst_going_on))

    def is_goal(self, r: np.ndarray) -> np.ndarray:
        # In float32, as the buffer keeps rewards.
        ending, going_on = np.float32(self._best_ending), np.float32(self._best_going_on)
        goals_end = ending > going_on > -math.inf or self._worst_going_on == self._best_going_on
        return (r.astype(np.float32) > going_on) & goals_end

    def state_dict(self) -> np.ndarray:
        return np.array([self._best_ending, self._best_going_on, self._worst_going_on])

    def load_state_dict(self, saved: np.ndarray) -> None:
        self._best_ending, self._best_going_on, self._worst_going_on = saved.tolist()
