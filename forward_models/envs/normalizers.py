"""Gymnasium's NormalizeObservation and NormalizeReward keep statistics, which tests and checkpoints must share."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd

Statistics = dict[str, Any]  # mean, var and count
OBSERVATIONS, REWARDS = "obs_rms", "return_rms"  # the wrappers' attributes


class _Frozen(RunningMeanStd):
    """`update_running_mean` would not do: both wrappers have it, so only the outer one can be reached by name."""

    def update(self, x: Any) -> None:
        pass


def layers(env: Any) -> Iterator[Any]:
    """Its wrappers from the outside in, and then the environment."""
    yield env
    if env is not env.unwrapped:
        yield from layers(env.env)


def each_has(env: VectorEnv, name: str) -> bool:
    """Whether the single environments within a vector have this attribute."""
    inner = env.unwrapped
    return isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and all(inner.call("has_wrapper_attr", name))


def read(env: Any, name: str = OBSERVATIONS) -> list[Statistics]:
    """Those of its wrapper or, in a vector, those of each environment's."""
    found = [vars(layer)[name] for layer in layers(env) if name in vars(layer)][:1]
    if not found and isinstance(env, VectorEnv) and each_has(env, name):
        found = list(env.unwrapped.call(name))  # type: ignore[attr-defined]
    running = (each for each in found if isinstance(each, RunningMeanStd))
    return [deepcopy({"mean": each.mean, "var": each.var, "count": each.count}) for each in running]


def load(env: Any, statistics: Statistics, frozen: bool, name: str = OBSERVATIONS) -> None:
    def made() -> RunningMeanStd:
        running = (_Frozen if frozen else RunningMeanStd)()
        running.mean, running.var, running.count = (deepcopy(statistics[key]) for key in ("mean", "var", "count"))
        return running

    if not (count := len(read(env, name))):
        return
    if owners := [layer for layer in layers(env) if name in vars(layer)]:
        setattr(owners[0], name, made())
    else:
        env.unwrapped.set_attr(name, [made() for _ in range(count)])


def show_true_rewards(env: Any) -> None:
    """For tests: returns under a scale that moves could not be compared."""
    load(env, {"mean": 0.0, "var": 1.0, "count": 1}, frozen=True, name=REWARDS)


def pooled(parts: Sequence[Statistics]) -> Statistics:
    means, variances, counts = (np.array([part[key] for part in parts], float) for key in ("mean", "var", "count"))
    mean = np.average(means, 0, counts)
    return {"mean": mean, "var": np.average(variances + (means - mean) ** 2, 0, counts), "count": counts.mean()}


def state_of(env: Any) -> dict[str, Any]:
    """All that the two wrappers of a single environment carry from one episode to the next."""
    sums = [np.copy(layer.discounted_reward) for layer in layers(env) if isinstance(layer, NormalizeReward)]
    return {OBSERVATIONS: read(env), REWARDS: read(env, REWARDS), "sums": sums}


def load_state(env: Any, saved: Mapping[str, Any]) -> None:
    for name in (OBSERVATIONS, REWARDS):
        for statistics in saved[name]:
            load(env, statistics, False, name)
    for layer, total in zip(
        (each for each in layers(env) if isinstance(each, NormalizeReward)), saved["sums"], strict=False
    ):
        layer.discounted_reward = total
