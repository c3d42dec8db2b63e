"""A policy plays the held-out episodes' starts in a model that was fitted to the others."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from forward_models.data.episodes import HeldOut
from forward_models.spaces import category_sizes
from framework.acting.action_codec import codec_for
from framework.estimation.log_models import MEMBERS, Controller, Dynamics, rows_of
from framework.io.intervals import interval

ROLLOUTS, MOST_STARTS, COMPARED_ROWS = 64, 512, 20_000
LEAST_VARIED = 0.03  # of the rows
MOST_UNTRIED = 0.5  # of the policy's steps
NEGLIGIBLE = 1e-3  # as a chance that an episode goes on
Choose = Callable[[Tensor], Tensor]  # greedy actions in the networks' units, for a batch of observations


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    untried: float  # the share of its steps with an action that the log does not show there


class Estimator:
    """It depends on the data alone, so all policies on one log are compared on the same model and the same noise."""

    def __init__(self, data: HeldOut, action_space: Space) -> None:
        self._data, self._sizes = data, category_sizes(action_space)
        self.encode = encode = codec_for(action_space, torch.device("cpu")).encode
        self._train, self._test = rows_of(data.train, encode), rows_of(data.test, encode)
        self.logged_return = float(np.mean([episode.total for episode in data.test]))

    @cached_property
    def _controller(self) -> Controller:
        return Controller(self._train, self._test, self._sizes, torch.Generator().manual_seed(0))

    @cached_property
    def _dynamics(self) -> Dynamics:
        return Dynamics(self._train, self._test, self._sizes, torch.Generator().manual_seed(1))

    def _compared(self) -> dict[str, Tensor]:
        every = -(-len(self._test["r"]) // COMPARED_ROWS)
        return {key: values[::every] for key, values in self._test.items()}

    @cached_property
    def obstacle(self) -> str | None:
        """Why no policy's return can be estimated from this log."""
        if len(self._data.test) < 2:
            return "only one episode is held out, which gives no interval"
        if (varied := self._controller.varied_share(self._compared())) < LEAST_VARIED:
            return (
                f"the controller hardly ever varied. In {1 - varied:.0%} of the rows its action follows from the "
                "observation, so the log cannot show what another action would have done"
            )
        return None

    def distance(self, choose: Choose) -> float:
        """From the logged actions: the share of other categories, or the mean difference as a share of the range."""
        rows = self._compared()
        a = choose(rows["s"]).reshape(rows["a"].shape)
        return float((a != rows["a"]).float().mean() if self._sizes else (a - rows["a"]).abs().mean() / 2)

    def _starts(self) -> tuple[Tensor, Tensor]:
        """The first observations, and the steps to play from each: as many as were logged, unless the task ended."""
        data = self._data
        longest = max(each.steps for each in (*data.train, *data.test))
        chosen = data.test[:: -(-len(data.test) // MOST_STARTS)]
        steps = [longest if each.terminated else each.steps for each in chosen]
        return torch.from_numpy(np.stack([each.s[0] for each in chosen])).float(), torch.tensor(steps)

    @torch.no_grad()
    def estimate(self, choose: Choose) -> Estimate:
        first, steps = self._starts()
        repeats, random = -(-ROLLOUTS // len(first)), torch.Generator().manual_seed(2)
        s, steps = first.repeat(MEMBERS, repeats, 1), steps.repeat(repeats)
        returns, alive = torch.zeros(s.shape[:2], dtype=torch.float64), torch.ones(s.shape[:2])
        untried = played = 0.0
        for t in range(int(steps.max())):
            alive = alive * (t < steps)
            if alive.max() < NEGLIGIBLE:
                break
            a = choose(s.flatten(0, 1)).reshape(*s.shape[:2], -1)
            untried += float((self._controller.is_untried(s, a) * alive).sum())
            played += float(alive.sum())
            s, r, end = self._dynamics.step(s, a, random)
            returns += alive * r
            alive = alive * (1 - end)
        by_start = returns.reshape(MEMBERS, repeats, -1).mean(1).numpy()
        mean = float(by_start.mean())
        # The real task is taken to differ from the members' mean as one more member would.
        margin = math.hypot(_margin(by_start.mean(0)), _margin(by_start.mean(1)) * math.sqrt(MEMBERS + 1))
        return Estimate(mean, mean - margin, mean + margin, untried / played)


def _margin(values: np.ndarray) -> float:
    low, high = interval(values) or (0, math.inf)
    return (high - low) / 2
