"""Fresh experience for on-policy rules, time first. Nothing is gathered ahead of an update."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import numpy as np
import optree

from forward_models.envs.tensor_bridge import on_host
from forward_models.envs.tensor_vector import TensorVector
from framework.acting.collector import Step
from framework.acting.tensor_collector import TensorCollector
from framework.buffers.rollout import end_to_end, fixed_length, flatten_time, packed
from framework.config.experience import ControlOptions, EpisodeOptions, RolloutOptions
from framework.config.options import view
from framework.io.tensors import to_device
from framework.learning.normalization import before_rollout
from framework.streams.environments import ContinuingStream
from framework.streams.stream import Batch, Calls, Stream


class OnPolicyStream(Stream):
    """Keeps the statistics of observation normalization up with its rollouts."""

    def present(self, sample: dict[str, Any]) -> None:
        normalize = view(self.state.opt, ControlOptions).normalize_obs
        self._seen = before_rollout(self.agent.learner, flatten_time(sample["s"])) if normalize else []
        super().present(sample)

    def after_update(self, metrics: Mapping[str, Any]) -> None:
        super().after_update(metrics)
        if self._seen:
            self.agent.learner.observe("inputs", self._seen)


class Rollouts(OnPolicyStream, ContinuingStream):
    """[--rollout_length, environments]. Episodes run on from one rollout into the next."""

    takes_own_vector = True
    vector_kind, collector_kind = TensorVector, TensorCollector

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        length = view(self.state.opt, RolloutOptions).rollout_length
        self.require_memory("rollout_length", length, length, length * self.envs.rows, 0)
        self.collector.info_keys = self.env_opt.info_keys

    def calls_per_sample(self) -> Calls:
        envs = self.envs.rows * self.group.size
        rows = envs * view(self.state.opt, RolloutOptions).rollout_length
        return Calls(self.agent.rule.gradient_steps(rows) / rows, 1 / envs)

    def batches(self) -> Iterator[Batch]:
        opt = view(self.state.opt, RolloutOptions)
        while self.epoch_goes_on():
            if not self.collector.started:
                self.restart()
            length = opt.rollout_length
            if not self.env_opt.episodes and (budget := self._budget.total_steps):
                length = min(length, (budget - self.state.samples) // self.state.budget_unit)
            yield to_device(self._gather(length), self.agent.device), self.group.total(length * self.envs.rows)

    def _gather(self, length: int) -> Any:
        if isinstance(self.envs, TensorVector) and self.envs.on_device:
            rollout = cast(TensorCollector, self.collector).rollout(length, self.state.meters["train"].add)
            if self.horizon.is_watching:
                for terminated, truncated in zip(*on_host([rollout["terminated"], rollout["truncated"]]), strict=True):
                    self.horizon.see(terminated, truncated, np.ones_like(terminated))
            return rollout
        steps = [self.step() for _ in range(length)]
        gathered, packs = np.sum([valid for _, valid in steps], 0), self.envs.agents > 1  # an agent may never come
        while (gathered.mean() if packs else gathered.min()) < length:
            steps.append(self.step())
            gathered += steps[-1][1]
        return (packed if packs else fixed_length)(steps, length)


class WholeEpisodes(OnPolicyStream, ContinuingStream):
    """[steps, 1]: whole episodes end to end, until they hold --batchsize steps."""

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self.horizon.is_watching = False  # its returns end with the episode
        self.collector.info_keys = self.env_opt.info_keys
        size = view(self.state.opt, EpisodeOptions).batchsize
        self.require_memory("batchsize", size, 0, rows := len(self.group.part(size)), rows)

    def batches(self) -> Iterator[Batch]:
        opt = view(self.state.opt, EpisodeOptions)
        while self.epoch_goes_on():
            rounds, count = [], 0
            while count < len(self.group.part(opt.batchsize)):
                self.restart(count)
                rounds.append(end_to_end(self._episodes()))
                count += len(rounds[-1]["r"])
            rollout = optree.tree_map(lambda *parts: np.concatenate(parts)[:, None], *rounds)
            yield to_device(rollout, self.agent.device), self.group.total(count)

    def _episodes(self) -> Iterator[Step]:
        for step in self.collector.episodes(self.envs.count, self.env_opt.max_episode_steps):
            self.first_steps.see(*step)
            yield step

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() if self.envs.saves_between_episodes else {"steering": self.steering.state_dict()}
