"""Reads and writes the local data sets of Minari."""

import dataclasses
import json
import re
import shutil
import warnings
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from forward_models.data.episodes import Episode
from forward_models.protocol import ForwardModelError
from forward_models.spaces import category_sizes, category_starts, map_parts, same_space, space_tree


class Recorded(NamedTuple):
    episodes: list[Episode]
    observation_space: Space
    action_space: Space
    env_spec: EnvSpec | None  # in which to test


def _minari(flag: str) -> Any:
    if not (find_spec("minari") and find_spec("PIL")):
        raise ForwardModelError(f"{flag} needs the extra `minari`: pip install '.[minari]' in Moyo's folder")
    import minari

    return minari


def read(names: Sequence[str], with_episodes: bool = True) -> Recorded:
    """The episodes of several data sets of one environment."""
    first, *others = (_read_one(name, with_episodes) for name in names)
    for name, other in zip(names[1:], others, strict=True):
        if not all(map(same_space, first[1:3], other[1:3])):
            raise ForwardModelError(f"--minari: {names[0]} and {name} differ in their spaces")
        if not with_episodes and _identity(first.env_spec) != _identity(other.env_spec):
            message = f"--minari: {name} comes from another environment than {names[0]}; evaluation uses the latter's"
            warnings.warn(message, stacklevel=1)
        first.episodes.extend(other.episodes)
    if len({episode.mask is None for episode in first.episodes}) > 1:
        raise ForwardModelError("--minari: some episodes have an action_mask in their infos, and some have none")
    return first


def _identity(spec: EnvSpec | None) -> Any:
    return spec and (spec.id, spec.kwargs, spec.max_episode_steps)


def _spec(text: str) -> EnvSpec:
    """Without the fields that Gymnasium has dropped."""
    known = {field.name for field in dataclasses.fields(EnvSpec) if field.init}
    return EnvSpec.from_json(json.dumps({name: value for name, value in json.loads(text).items() if name in known}))


def _read_one(name: str, with_episodes: bool) -> Recorded:
    minari = _minari("--minari")
    if not minari.storage.get_dataset_path(name).joinpath("data").is_dir():
        found = ", ".join(minari.list_local_datasets()) or "none"
        raise ForwardModelError(
            f"--minari {name}: no such data set in {minari.storage.get_dataset_path()} (found: {found}). "
            "Get it with `minari download`, or set MINARI_DATASETS_PATH"
        )
    try:
        metadata = json.loads(minari.storage.get_dataset_path(name).joinpath("data/metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise ValueError(
                "its metadata lacks the spaces, and to find them Minari would run code that the data names"
            )
        dataset = minari.load_dataset(name)
        spaces = dataset.observation_space, dataset.action_space
        spec = _spec(metadata["eval_env_spec"]) if metadata.get("eval_env_spec") else dataset.env_spec
        stored = dataset.iterate_episodes() if with_episodes else ()
        episodes = [_episode(data, *spaces) for data in stored if len(data.rewards)]
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise ForwardModelError(f"--minari {name}: {error}") from error
    if not dataset.total_steps:
        raise ForwardModelError(f"--minari {name} holds no steps")
    return Recorded(episodes, *spaces, spec)


def _episode(data: Any, observation_space: Space, action_space: Space) -> Episode:
    steps = len(data.rewards)

    def checked(what: str, array: Any, *shape: int) -> np.ndarray:
        if np.shape(array) != shape:
            raise ValueError(f"the {what} of episode {data.id} have shape {np.shape(array)}, not {shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"the {what} of episode {data.id} are not all finite")
        return np.asarray(array)

    def observations(space: Any, part: Any) -> np.ndarray:
        array = checked("observations", part, steps + 1, *space.shape)
        if not within(space, array):
            raise ValueError(f"episode {data.id} has observations outside {space}")
        return array.astype(space.dtype)

    def within(space: Space, array: np.ndarray) -> bool:
        if not (sizes := category_sizes(space)):
            return True
        indices = array.reshape(len(array), -1) - np.array(category_starts(space))
        return bool(((indices >= 0) & (indices < sizes)).all())

    a, sizes = checked("actions", data.actions, steps, *(action_space.shape or ())), category_sizes(action_space)
    if not within(action_space, a):
        raise ValueError(f"episode {data.id} has actions outside {action_space}")
    terminations = checked("terminations", data.terminations, steps)
    mask = (data.infos or {}).get("action_mask") if sizes else None
    if mask is None and sizes and isinstance(data.observations, dict):  # as the environment would give it
        inside = data.observations.get("action_mask", ())
        mask = inside if np.shape(inside) == (steps + 1, sum(sizes)) else None
    return Episode(
        map_parts(observations, space_tree(observation_space), data.observations),
        a.astype(action_space.dtype),
        checked("rewards", data.rewards, steps).astype(np.float32),
        bool(terminations[-1]),
        None if mask is None else checked("action masks", mask, steps + 1, sum(sizes or ())) != 0,
        np.flatnonzero(terminations[:-1]).tolist(),
    )


def check_new(name: str) -> None:
    minari = _minari("--record")
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", name):
        raise ForwardModelError(f"--record {name}: Minari's names look like cartpole/expert-v0")
    if (path := minari.storage.get_dataset_path(name)).exists():
        raise ForwardModelError(f"--record {name}: {path} exists; give another name or version")


def write(name: str, recorded: Recorded) -> None:
    check_new(name)
    minari = _minari("--record")
    spaces = {"observation_space": recorded.observation_space, "action_space": recorded.action_space}
    try:
        with warnings.catch_warnings(action="ignore"):  # about authors and links, which are the user's to add
            buffers = list(_buffers(recorded.episodes))
            minari.create_dataset_from_buffers(name, buffers, recorded.env_spec, jpeg_encoding=False, **spaces)
    except BaseException:
        shutil.rmtree(minari.storage.get_dataset_path(name), ignore_errors=True)
        raise


def _buffers(episodes: Iterable[Episode]) -> Iterable[Any]:
    from minari.data_collector import EpisodeBuffer

    for s, a, r, terminated, mask, *_ in episodes:
        last = np.arange(len(r)) == len(r) - 1
        infos = {} if mask is None else {"action_mask": mask.astype(np.int8)}
        parts: Any = s, a, r, last & terminated, last & (not terminated)
        yield EpisodeBuffer(None, None, None, *parts, infos)
