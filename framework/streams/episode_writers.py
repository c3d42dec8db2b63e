"""Files that show what an agent did in its test episodes."""

import csv
import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import optree
from gymnasium import Space

from forward_models.data import minari_sets
from forward_models.data.episodes import Episode
from framework.comm.ranks import say
from framework.config.experience import EnvOptions
from framework.errors import UsageError, require_extra, writing
from framework.io.outputs import replacing


class CsvWriter:
    """CSV rows, episode by episode. An action or observation that is not one number is JSON."""

    def __init__(self, file: Any) -> None:
        self._writer = csv.writer(file)
        self._writer.writerow(["episode", "step", "reward", "action", "observation"])
        self._episodes: dict[int, list[list[Any]]] = defaultdict(list)

    @classmethod
    @contextmanager
    def at(cls, name: str, replace: bool) -> Iterator[Self]:
        with replacing(name, "--csv", replace) as path, path.open("w", newline="", encoding="utf-8") as file:
            yield cls(file)

    def add(self, made: Mapping[str, Any]) -> None:
        for row, episode in enumerate(made["episode"].tolist()):
            steps = self._episodes[episode]
            pair = optree.tree_map(itemgetter(row), [made["a"], made["s"]])
            cells = [json.dumps(part, default=lambda array: array.tolist()) for part in pair]
            steps.append([episode, len(steps), float(made["r"][row]), *cells])

    def flush(self) -> None:
        for steps in self._episodes.values():
            self._writer.writerows(steps)
        self._episodes.clear()


class MinariWriter:
    """Keeps the episodes until all are played, then stores them for Minari."""

    def __init__(self, opt: EnvOptions) -> None:
        self._opt, self._name = opt, opt.record or ""
        minari_sets.check_new(self._name)
        self._steps: dict[int, list[Any]] = defaultdict(list)

    def add(self, made: Mapping[str, Any]) -> None:
        for row, episode in enumerate(made["episode"].tolist()):
            self._steps[episode].append(optree.tree_map(itemgetter(row), made))

    @staticmethod
    def _episode(steps: list[Any]) -> Episode:
        last = steps[-1]
        frames = [*((step["s"], step.get("mask")) for step in steps), (last["s_next"], last.get("mask_next"))]
        s, mask = optree.tree_map(lambda *arrays: np.array(arrays), *frames)
        a, r = (np.array([step[key] for step in steps]) for key in ("a", "r"))
        return Episode(s, a, r, bool(last["terminated"]), mask)

    def write(self, observation_space: Space, action_space: Space) -> None:
        opt, spec = self._opt, gym.registry.get((self._opt.env or "").rpartition(":")[2])
        if spec is not None:
            limit = opt.max_episode_steps or spec.max_episode_steps
            kwargs = spec.kwargs | opt.env_kwargs
            limit = kwargs.pop("max_episode_steps", limit)
            spec = dataclasses.replace(spec, kwargs=kwargs, max_episode_steps=None if limit == -1 else limit)
        episodes = [self._episode(self._steps[number]) for number in sorted(self._steps)]
        with writing(self._name, "no part of it is left"):
            minari_sets.write(self._name, minari_sets.Recorded(episodes, observation_space, action_space, spec))
        say(f"Recorded {len(episodes):,} episodes as {opt.record}.")


class Video:
    def __init__(self, name: str, replace: bool) -> None:
        require_extra("video", "--video", "imageio", "imageio_ffmpeg")
        if Path(name).suffix.lower() not in (".gif", ".mp4"):
            raise UsageError(f"--video {name}: the name must end in .gif or .mp4")
        self._name, self._replace = name, replace

    @contextmanager
    def recording(self, fps: float) -> Iterator[None]:
        import imageio.v2 as imageio

        with replacing(self._name, "--video", self._replace) as path:
            gif = path.suffix.lower() == ".gif"
            pace: dict[str, Any] = {"duration": 1000 / fps, "loop": 0} if gif else {"fps": fps, "macro_block_size": 2}
            with imageio.get_writer(path, mode="I", **pace) as self._writer:
                yield

    def add(self, frame: Any) -> None:
        if np.ndim(frame) not in (2, 3):
            raise UsageError('--video needs an environment that renders images: make it with render_mode="rgb_array"')
        frame = np.asarray(frame)
        with writing(self._name, "any earlier file is whole"):
            self._writer.append_data((frame * 255 if frame.dtype.kind == "f" else frame).astype(np.uint8))
