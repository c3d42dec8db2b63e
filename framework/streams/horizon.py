"""Finds a short time limit that an environment has not declared, for the default discount to fit."""

from typing import Any

import numpy as np

from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.config import settle
from framework.config.options import Options, chosen

EPISODES = 3  # that must all have been cut off


def fit_and_say(opt: Options, limit: int) -> None:
    before = opt.gamma
    settle.fit_discount(opt, limit)
    if opt.gamma != before:
        say(f"A time limit ends the episodes after {limit} steps, so --gamma is {opt.gamma:.4g}.")


class Horizon:
    """It watches the first episodes."""

    def __init__(self, state: State, rows: int) -> None:
        self._opt = state.opt
        self._lengths, self._cut_at = np.zeros(rows, int), list[int]()
        self.limit: int | None = None
        self.is_watching = not chosen(state.opt, "gamma") and state.opt.gamma < 1

    def see(self, terminated: np.ndarray, truncated: np.ndarray, valid: np.ndarray) -> None:
        if not self.is_watching:
            return
        self._lengths += valid
        longest = max(int(self._lengths.max()), *self._cut_at, 1)
        self._cut_at += self._lengths[truncated & valid].tolist()
        self._lengths[truncated & valid] = 0
        fits = longest >= settle.SHORT_LIMIT or 1 - 1 / longest >= self._opt.gamma
        if fits or (terminated & valid).any() or chosen(self._opt, "gamma"):
            self.is_watching = False
        elif len(self._cut_at) >= max(EPISODES, len(self._lengths)):
            self.is_watching, self.limit = False, longest
            fit_and_say(self._opt, longest)

    def state_dict(self) -> dict[str, Any]:
        return {"lengths": self._lengths, "cut_at": self._cut_at} if self.is_watching else {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.is_watching &= bool(saved)
        if self.is_watching:
            self._lengths, self._cut_at = saved["lengths"], saved["cut_at"]
