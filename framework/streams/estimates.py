"""The test pass of a run that has recorded episodes and no environment."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.spaces import Box
from torch import Tensor

from framework.comm.ranks import say
from framework.errors import UsageError
from framework.estimation.estimator import MOST_UNTRIED, Estimator
from framework.io.tensors import to_device
from framework.streams.stream import Batch, Stream

ESTIMATED = ("estimated_return", "estimated_return_low", "estimated_return_high")


class EstimatedReturns(Stream):
    """It has no batches: a pass only logs its figures."""

    partition = "test"

    def open(self, make: Callable[[], Any]) -> None:
        data, actor = make(), self.agent.actor
        seen, acted = actor.observation_space, actor.action_space
        is_vector = isinstance(seen, Box) and len(seen.shape) == 1
        if acted is None or not is_vector or any(episode.mask is not None for episode in data.test):
            raise UsageError(
                f"without an environment, --optim {self.run.optim} is judged by an estimate of its return, which needs "
                "observations that are vectors, and no action masks: give --env, or --episodes 0"
            )
        self._estimator = Estimator(data, acted)
        if obstacle := self._estimator.obstacle:
            say(f"The return cannot be estimated: {obstacle}.")

    def metrics(self) -> dict[str, bool]:
        known = {"action_distance": False, "logged_return": True}
        return known if self._estimator.obstacle else dict.fromkeys(ESTIMATED, True) | known | {"untried": False}

    def _choose(self, s: Tensor) -> Tensor:
        actor = self.agent.actor
        output = self.agent.bundle.output(actor.name, to_device(s, actor.device))
        action = actor.distribution(output).mode()
        return (action if actor.codec.discrete or not actor.codec.bounded else action.clamp(-1, 1)).cpu()

    def batches(self) -> Iterator[Batch]:
        estimator, found = self._estimator, {}
        self.note = "no estimate of the return" if estimator.obstacle else ""
        if not estimator.obstacle:
            *figures, untried = estimator.estimate(self._choose)
            if untried > MOST_UNTRIED:
                self.note = (
                    f"no estimate: {untried:.0%} of the policy's actions are ones that the log never tried there"
                )
                figures = [math.nan] * len(ESTIMATED)
            found = dict(zip(ESTIMATED, figures, strict=True)) | {"untried": untried}
        found |= {"logged_return": estimator.logged_return, "action_distance": estimator.distance(self._choose)}
        for name, value in found.items():
            self.log(name, value)
        yield from ()
