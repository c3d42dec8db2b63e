"""Fresh experience for on-policy rules, time first. Nothing is gathered ahead of an update."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import optree

from bundles.scaling import moments
from framework.io.tensors import to_device
from framework.streams.environments import Continuing, Playing, Transitions
from framework.streams.stream import Batch, Stream


def _over_time(steps: list[tuple[Transitions, np.ndarray]]) -> tuple[Transitions, np.ndarray]:
    return optree.tree_map(lambda *arrays: np.array(arrays), *steps)


def flatten_time(tree: Any) -> Any:
    """[T, N, ...] as [T × N, ...]."""
    return optree.tree_map(lambda tensor: tensor.flatten(0, 1), tree)


class Observing(Stream):
    """Adds each rollout to the input scaling after its update, which must see the policy as it acted."""

    def learn(self, sample: dict[str, Any]) -> None:
        if not self.opt.normalize_obs:
            return super().learn(sample)
        seen = [moments(flatten_time(sample["s"]))]
        # Except the first: an untrained policy hardly looks at its input, and should never learn from a raw one.
        fitted = [scaling.fitted for scaling in self.agent.bundle.scaling.values()]
        if not all(fitted):
            self.agent.observe("warmup" if any(fitted) else "inputs", seen)
        super().learn(sample)
        if any(fitted):
            self.agent.observe("inputs", seen)


class _Fresh(Observing, Playing):
    def _batch(self, rollout: Transitions, count: int) -> Batch:
        del rollout["explored"]
        return to_device(rollout, self.agent.device), self.group.total(count)


class Rollouts(_Fresh, Continuing):
    """[--rollout_length, environments]. Episodes run on from one rollout into the next."""

    def batches(self) -> Iterator[Batch]:
        while self.epoch_goes_on():
            length, steps, gathered = self.opt.rollout_length, [], np.zeros(self.envs.count, int)
            while gathered.min() < length:
                steps.append(self.step())
                gathered += steps[-1][1]
            rollout, valid = _over_time(steps)
            if not valid.all():
                rollout = _first_valid(rollout, valid, length)
            yield self._batch(rollout, int(gathered.sum()))


def _first_valid(rollout: Transitions, valid: np.ndarray, length: int) -> Transitions:
    """Close the gaps that a VectorEnv's reset steps leave, so that no rule needs to know of them."""
    times = np.argsort(~valid, axis=0, kind="stable")[:length]
    return optree.tree_map(lambda array: array[times, np.arange(valid.shape[1])], rollout)


class WholeEpisodes(_Fresh):
    """[steps, 1]: whole episodes end to end, until they hold --batchsize steps."""

    def batches(self) -> Iterator[Batch]:
        while self.epoch_goes_on():
            rounds, count = [], 0
            while count < len(self.group.part(self.opt.batchsize)):
                self.reset(self.fresh_seeds(count))
                rounds.append(self._round())
                count += len(rounds[-1]["r"])
            yield self._batch(optree.tree_map(lambda *parts: np.concatenate(parts)[:, None], *rounds), count)

    def _round(self) -> Any:
        steps, valid = _over_time(list(self.play_round(self.envs.count)))
        return optree.tree_map(lambda array: array.swapaxes(0, 1)[valid.T], steps)
