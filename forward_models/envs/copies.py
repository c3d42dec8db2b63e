"""Tells whether a script's environments are just what `gym.make` gives, so that others can stand in for them."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

_LINKS = ("env", "_cached_spec")  # a wrapper's inner environment, and what it has looked up


def _layers(env: Any) -> Iterator[Any]:
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)


def _same_attributes(one: Any, other: Any) -> bool:
    ours, theirs = ({name: x for name, x in vars(layer).items() if name not in _LINKS} for layer in (one, other))
    return type(one) is type(other) and ours.keys() == theirs.keys() and all(map(_same, ours.values(), theirs.values()))


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    try:
        return one is other or (one == other) is True
    except ValueError:  # it holds arrays
        return False


def are_untouched(envs: list[Any]) -> bool:
    """Whether all are alike, and whoever made them has neither changed one nor kept a reference to change it later.

    The caller must hold them in this list alone.
    """
    if not all(isinstance(env, gym.Env) and env.spec and not env.spec.additional_wrappers for env in envs):
        return False
    envs.append(gym.make(envs[0].spec))
    try:
        references = [_references(envs, number) for number in range(len(envs))]
        return all(each == references[-1] for each in references) and _are_alike(envs)
    finally:
        envs.pop().close()


def _references(envs: Sequence[Any], number: int) -> list[int]:
    return [sys.getrefcount(layer) for layer in list(_layers(envs[number]))]


def _are_alike(envs: Sequence[Any]) -> bool:
    pairs = (pair for env in envs for pair in zip(_layers(env), _layers(envs[-1]), strict=True))
    return all(_same_attributes(*pair) for pair in pairs)
