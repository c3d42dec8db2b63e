"""Looks at a run's first steps for the faults that `moyo check` would find in them."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import optree

from forward_models.envs import symptoms
from forward_models.envs.base import Environments
from forward_models.envs.symptoms import Entries, Episode, Finding, flat
from framework.callbacks.state import State
from framework.config.experience import ControlOptions
from framework.config.options import view

ROWS, STEPS, NUMBERS = 8, 256, 2**23  # that are kept, at most
UNREWARDED_STEPS = 20_000  # or half of the budget. A sparse reward may take this long to find.


class FirstSteps:
    def __init__(self, state: State, envs: Environments) -> None:
        self._state, self._envs, self._entries = state, envs, Entries(envs.observation_space)
        self._length = max(min(STEPS, NUMBERS // (ROWS * sum(self._entries.sizes))), 1)
        self._steps: list[tuple[np.ndarray, ...]] | None = None if state.place else []
        self._unrewarded: int | None = None if state.place else 0

    def see(self, made: dict[str, Any], valid: np.ndarray) -> None:
        if self._unrewarded is not None:
            self._unrewarded = None if made["r"].any() else self._unrewarded + int(valid.sum())
        if self._steps is not None:
            s, s_next = (flat(optree.tree_map(itemgetter(slice(ROWS)), made[name])) for name in ("s", "s_next"))
            self._steps.append(
                (s, s_next, *(made[name][:ROWS] for name in ("r", "terminated", "truncated")), valid[:ROWS])
            )
            if len(self._steps) == self._length:
                self._judge_steps()

    def end_pass(self) -> None:
        state, steps = self._state, self._unrewarded
        if self._steps and state.progress >= 1:
            self._judge_steps()
        if steps and (steps >= UNREWARDED_STEPS or state.progress >= 0.5) and steps * state.peers >= state.samples / 2:
            state.warn(*symptoms.without_reward(steps)[:2])

    def _judge_steps(self) -> None:
        episodes, self._steps = list(self._episodes()), None
        if not episodes:
            return
        entries, envs = self._entries, self._envs
        found: list[Finding] = [*symptoms.of_observations(episodes, entries)]
        found += symptoms.of_endings(episodes, entries, envs.has_time_limit or envs.agents > 1)
        found = [finding for finding in found if finding.is_fault]
        if not view(self._state.opt, ControlOptions).normalize_obs:
            found += symptoms.of_sizes(episodes, entries)
        for finding in found:
            self._state.warn(finding.topic, finding.text)

    def _episodes(self) -> Iterator[Episode]:
        """After a resume, the first of each row may have begun earlier, so its ending does not count."""
        s, s_next, r, terminated, truncated, valid = map(np.array, zip(*self._steps or (), strict=True))
        is_resumed = self._state.samples > len(valid) * self._envs.rows * self._state.peers
        for row in range(valid.shape[1]):
            times = np.flatnonzero(valid[:, row])
            parts = np.split(times, np.flatnonzero((terminated | truncated)[times, row]) + 1)
            for number, part in enumerate(each for each in parts if len(each)):
                is_cut = truncated[part[-1], row] and not (is_resumed and number == 0)
                obs = np.concatenate([s[part[:1], row], s_next[part, row]])
                yield Episode(obs, r[part, row], bool(terminated[part[-1], row]), bool(is_cut))
