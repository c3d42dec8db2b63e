"""Recorded episodes beside a replay buffer. They keep their share of each batch, as in RLPD (Ball et al. 2023)."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import optree
from gymnasium import Space

from forward_models import IndexedDataset
from forward_models.data import minari_sets
from forward_models.data.episodes import Episode, FMEpisodes
from forward_models.logs.data_sets import columns_of, in_spaces, read_episodes
from forward_models.spaces import same_space
from framework.config.experience import DATASET_DIR, ReplayOptions
from framework.errors import UsageError

STATISTICS_ROWS = 10_000


class Prefill:
    def __init__(self, opt: ReplayOptions, observation_space: Space, action_space: Space, seed: int) -> None:
        for other in ("prioritized", "her"):
            if getattr(opt, other):
                raise UsageError(f"--prefill and --{other} exclude each other")
        episodes = [each for name in opt.prefill for each in _read(name, observation_space, action_space)]
        if len({episode.mask is None for episode in episodes}) > 1:
            raise UsageError("--prefill: some episodes have action masks, and some have none")
        self._episodes, self._seed = FMEpisodes(episodes, opt.return_steps, opt.discount), seed
        self.digest = self._episodes.digest

    def for_statistics(self) -> dict[str, Any]:
        return self._episodes.draw(STATISTICS_ROWS, np.random.default_rng(self._seed))

    def join(self, online: dict[str, Any], count: int, random: np.random.Generator) -> dict[str, Any]:
        """The batch with `count` recorded rows after its own. `recorded` marks them."""
        ours, rows = self._episodes.draw(count, random), len(online["r"])
        if ("mask" in ours) != ("mask" in online):
            raise UsageError("--prefill: the data and the environment must both have action masks, or neither")
        ours |= {key: np.zeros((count, *online[key].shape[1:])) for key in online if key not in ours}
        joined = optree.tree_map(lambda first, then: np.concatenate([first, then.astype(first.dtype)]), online, ours)
        return joined | {"recorded": np.arange(rows + count) >= rows}


def _read(name: str, observation_space: Space, action_space: Space) -> list[Episode]:
    path = Path(name).expanduser()
    folder = path.parent if path.name != name else Path(DATASET_DIR)
    if re.search(r"-v\d+$", name) and not (folder / f"{path.name}_train.h5").exists():
        episodes, *spaces, _ = minari_sets.read([name])
        if not all(map(same_space, spaces, (observation_space, action_space))):
            raise UsageError(f"--prefill {name} has other spaces than the environment: {spaces[0]} and {spaces[1]}")
        return episodes
    with closing(IndexedDataset([f"{path.name}_train", f"{path.name}_test"], folder)) as dataset:
        if (columns := columns_of(dataset)) is None or not (episodes := read_episodes(dataset)):
            raise UsageError(f"--prefill {name} does not hold a log's episodes")
    return in_spaces(observation_space, action_space, columns, episodes, f"--prefill {name}")
