"""The episodes in a log's data set."""

import json
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from forward_models.data.episodes import Episode
from forward_models.data.indexed import IndexedDataset
from forward_models.logs.columns import Columns, listed
from forward_models.protocol import ForwardModelError
from forward_models.spaces import category_sizes, category_starts

ATTRIBUTE = "log"


def columns_of(dataset: IndexedDataset) -> Columns | None:
    """None if it holds no log. Adding may have changed only one of its files, which then knows more actions."""
    found = [Columns(**json.loads(each[ATTRIBUTE])) for each in dataset.attributes() if ATTRIBUTE in each]
    return reduce(Columns.joined, found) if found else None


def read_episodes(dataset: IndexedDataset) -> list[Episode]:
    """With the actions as they are stored, [steps, columns].

    Where the log merely stops, its last row is only the successor of the one before.
    """
    episodes = []
    for s, a, r, terminated in zip(
        *(dataset.column(key, 0, len(dataset)) for key in ("s", "a", "r", "terminated")), strict=True
    ):
        if terminated:  # nothing is bootstrapped from the last observation, so any will do
            episodes.append(Episode(np.concatenate([s, s[-1:]]), a, r, True))
        elif len(r) > 1:
            episodes.append(Episode(s, a[:-1], r[:-1], False, last_reward=float(r[-1])))
    return episodes


def in_terms_of(policy: Columns, log: Columns, episodes: list[Episode], name: str) -> list[Episode]:
    """For a policy that may have been trained on another log."""
    kinds = {each.categories is None for each in (policy, log)}
    if (policy.observations, policy.actions) != (log.observations, log.actions) or len(kinds) > 1:
        raise ForwardModelError(
            f"{name} observes {listed(log.observations)}, and {log.describe_actions()}. "
            f"The policy observes {listed(policy.observations)}, and {policy.describe_actions()}"
        )
    if policy.categories is None or log.categories is None:
        return episodes
    if policy.joined(log).categories != policy.categories:
        raise ForwardModelError(f"in {name}, {log.describe_actions()}; to the policy, {policy.describe_actions()}")
    pairs = zip(policy.categories, log.categories, strict=True)
    tables = [np.array([ours.index(value) for value in theirs]) for ours, theirs in pairs]
    actions = (np.stack([table[each.a[:, n]] for n, table in enumerate(tables)], 1) for each in episodes)
    return _with_actions(episodes, actions, policy.action_space)


def in_spaces(seen: Space, acted: Space, log: Columns, episodes: list[Episode], name: str) -> list[Episode]:
    """For an environment, whose actions are the values in the log."""
    if not isinstance(seen, spaces.Box) or seen.shape != log.observation_space.shape:
        raise ForwardModelError(f"{name} observes {listed(log.observations)}, but the environment has {seen}")
    misfit = ForwardModelError(f"in {name}, {log.describe_actions()}, but the environment has {acted}")
    if log.has_text_actions or acted.shape is None or np.prod(acted.shape) != len(log.actions):
        raise misfit
    is_one_choice = log.categories is not None and len(log.actions) == 1
    values = [log.values_of(each.a[:, 0])[:, None] if is_one_choice else log.values_of(each.a) for each in episodes]
    if isinstance(acted, spaces.Box):
        low, high = acted.low.ravel(), acted.high.ravel()
    else:
        low = np.array(category_starts(acted))
        high = low + np.array(category_sizes(acted)) - 1
    together = np.concatenate(values)
    if ((together < low) | (together > high)).any() or (category_sizes(acted) and (together % 1).any()):
        raise misfit
    return _with_actions([each._replace(s=each.s.astype(seen.dtype)) for each in episodes], values, acted)


def _with_actions(episodes: list[Episode], actions: Any, space: Space) -> list[Episode]:
    shaped = (a.reshape(-1, *(space.shape or ())).astype(space.dtype) for a in actions)
    return [episode._replace(a=a) for episode, a in zip(episodes, shaped, strict=True)]
