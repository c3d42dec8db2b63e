"""The test pass on environments: greedy episodes, which are new in each epoch so that no luck of theirs lasts."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from operator import itemgetter
from typing import Any

import numpy as np
import optree

from forward_models.envs.base import ENDLESS_EPISODE
from forward_models.seeds import derive_seed
from forward_models.spaces import is_composite
from framework.config.experience import EnvOptions
from framework.config.options import view
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.streams.environments import EnvStream
from framework.streams.episode_writers import CsvWriter, MinariWriter, Video
from framework.streams.loaders import NoTests
from framework.streams.stream import Batch, no_exit

ALONE, FINAL, OF_EPOCH, AGAIN = 1, 4, 5, 6  # what an episode is for, as a part of its seed
TELLING_REPEATS = 9  # a few episodes may be alike by chance


def episode_seed(seed: int, number: int) -> int:
    """Outside training."""
    return derive_seed(seed, ALONE, number)


def where_given(scores: np.ndarray) -> np.ndarray:
    """[players, episodes]. A flag counts as 0 where it is missing, and other such episodes are left out."""
    given = ~np.isnan(scores)
    return np.nan_to_num(scores) if np.isin(scores[given], (0, 1)).all() else scores[:, given.all(0)]


def _episode_metrics(opt: EnvOptions) -> dict[str, bool]:
    return dict.fromkeys(["return", "length", *opt.info_keys], True)


class NoEpisodes(NoTests):
    """For --episodes 0. The training episodes stand in."""

    def metrics(self) -> dict[str, bool]:
        return _episode_metrics(view(self.state.opt, EnvOptions))


class TestEpisodes(EnvStream):
    partition = "test"

    def open(self, make: Callable[[], Any]) -> None:
        opt = view(self.state.opt, EnvOptions)
        self._video = Video(opt.video, opt.replace) if opt.video else None
        self._minari = MinariWriter(opt) if opt.record else None
        self._returns: dict[int, float] = {}  # of this rank's episodes in the latest pass, by their numbers
        self._repeats: int | None = 0  # episodes that were like another, until two differ
        super().open(make)
        if self.envs.agents > 1 and (opt.csv or opt.record):
            raise UsageError(f"--{'csv' if opt.csv else 'record'} cannot hold the steps of several agents")
        if opt.record and is_composite(self.envs.action_space):
            raise UsageError("--record cannot hold Dict or Tuple actions; --csv can")

    def _count(self) -> int:
        return 1 if self.env_opt.render or self.env_opt.video else min(super()._count(), self.env_opt.episodes)

    def metrics(self) -> dict[str, bool]:
        return _episode_metrics(self.env_opt)

    def batches(self) -> Iterator[Batch]:
        opt = self.env_opt
        self._prepare()
        self._returns = {}
        with ExitStack() as files:
            table = files.enter_context(CsvWriter.at(opt.csv, opt.replace)) if opt.csv else None
            if self._video:
                files.enter_context(self._video.recording(self.envs.render_fps))
            width = 1 if self._video else self.envs.count
            ours = self.group.part(opt.episodes)
            for first in ours[::width]:
                yield from self._round(first, min(width, ours.stop - first), table)
        if self.collector.has_cut_endless:
            self.note = f"episodes cut at {ENDLESS_EPISODE:,} steps; see --max_episode_steps"
        if self._minari:
            self._minari.write(self.envs.observation_space, self.envs.action_space)
        for key in () if self.state.rank else filter(self.state.meters["test"].never_given, opt.info_keys):
            warnings.warn(f"--info_keys: no evaluation episode gave {key!r}, so it reads 0", stacklevel=1)

    def end_test(self) -> None:
        self.state.test_returns = [x for part in self.group.gather(sorted(self._returns.items())) for _, x in part]

    def _prepare(self) -> None:
        self.collector.has_cut_endless, self.note = False, ""
        if statistics := self.agent.actor.env_statistics:
            self.envs.load_statistics(statistics, frozen=True)
        elif self.state.out is None and self.envs.statistics():
            warnings.warn("the checkpoint has no statistics for NormalizeObservation: they start afresh", stacklevel=1)

    def measure_again(self, name: str) -> float | None:
        """The mean of a metric over as many episodes as a test pass has, none of which has chosen anything."""
        if name not in self.metrics():
            return None
        with self.agent.optimizers.tested_weights():
            found = self.fresh_scores((AGAIN, self.state.epoch), 0, self.env_opt.episodes)
        scores = where_given(np.array([[episode.get(name, np.nan) for episode in found]]))
        return float(scores.mean()) if scores.size else None

    def fresh_scores(self, purpose: tuple[int, ...], first: int, count: int) -> list[dict[str, float]]:
        """Of so many episodes, shared among the ranks, that no test pass has played. No callback sees them."""
        self._prepare()
        ours, usual = self.group.part(count), self.collector.on_episode
        scores: dict[int, dict[str, float]] = {}
        try:
            for start in ours[:: self.envs.count]:
                self.collector.on_episode = lambda row, found, start=start: scores.update({start + row: found})  # type: ignore[misc]
                self._begin(purpose, first + start)
                with no_exit():
                    deque(
                        self.collector.episodes(
                            min(self.envs.count, ours.stop - start), self.env_opt.max_episode_steps
                        ),
                        0,
                    )
        finally:
            self.collector.on_episode = usual
        return [found for part in self.group.gather([scores[number] for number in ours]) for found in part]

    def _begin(self, purpose: tuple[int, ...], first: int) -> None:
        """A seed an episode, so that the result does not depend on how many are played at once."""
        self._first = first
        self.collector.reset([derive_seed(self.run.seed, *purpose, first + row) for row in range(self.envs.count)])

    def _log_episode(self, row: int, scores: dict[str, float]) -> None:
        self._returns[self._first + row] = float(scores["return"])
        super()._log_episode(row, scores)

    def _round(self, first: int, count: int, table: CsvWriter | None) -> Iterator[Batch]:
        self._begin((OF_EPOCH, self.state.epoch) if self.state.epoch else (ALONE,), first)
        self._show()
        are_alike = self._repeats is not None and self.envs.agents == 1
        for made, valid in self.collector.episodes(count, self.env_opt.max_episode_steps):
            if are_alike:
                parts = optree.tree_leaves([made["s"], made["s_next"], made["r"], valid])
                are_alike = all((part[:count] == part[0]).all() for part in parts)
            self._show()
            made["a"] = self.agent.actor.codec.whole(made["a"])
            made["episode"] = first + np.arange(len(valid)) // self.envs.agents
            rows = optree.tree_map(itemgetter(valid), made)
            if table:
                table.add(rows)
            if self._minari:
                self._minari.add(rows)
            yield to_device(rows, self.agent.device), len(rows["r"])
        if table:
            table.flush()
        self._repeats = (self._repeats or 0) + count - 1 if are_alike else None
        if (self._repeats or 0) >= TELLING_REPEATS:
            self.state.warn(
                "identical",
                "The evaluation's episodes are identical, so its figure rests on one. "
                "If they should differ, draw from self.np_random after super().reset(seed=seed).",
            )

    def _show(self) -> None:
        if self._video:
            self._video.add(self.envs.render())
        elif self.env_opt.render and not self.envs.renders_itself:
            self.envs.render()
