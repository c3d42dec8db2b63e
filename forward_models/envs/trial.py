"""Tries an environment with random actions, for `moyo check`."""

import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

from forward_models.envs import alone, symptoms
from forward_models.envs.base import ENDLESS_EPISODE, Environments
from forward_models.envs.plain import as_env
from forward_models.envs.symptoms import Entries, Episode, Finding, flat
from forward_models.protocol import ForwardModelError
from forward_models.seeds import derive_seed

KEPT_NUMBERS = 2**27  # of observations
COMPARED_STEPS, COMPARED_SEEDS = 100, 4
MOST_DIMENSIONS, STEPS_A_DIMENSION = 64, 30
# What Gymnasium's checker says of habits that do Moyo no harm, or of what is found here with figures.
_LEFT_OUT = re.compile(
    "is -?infinity|symmetric and normalized|different from the unwrapped|render modes|unconventional shape"
    "|not within the observation space|env is not having a spec"
)


class Trial(NamedTuple):
    findings: list[Finding]
    figures: dict[str, Any]


def try_out(make: Callable[[], Any], limit: int | None, steps: int, seconds: float, seed: int) -> Trial:
    """One instance is open at a time."""
    findings, figures = list[Finding](), dict[str, Any]()
    is_masked = False
    with alone.opened(make(), limit) as envs:
        try:
            episodes, speed = _random_episodes(envs, steps, seconds, seed)
            entries, is_masked = Entries(envs.observation_space), envs.mask is not None
            figures = _figures(envs, episodes) | {"steps_per_second": speed}
            findings += [*symptoms.of_observations(episodes, entries), *symptoms.of_sizes(episodes, entries)]
            findings += _of_rewards(episodes)
            findings += symptoms.of_endings(episodes, entries, envs.has_time_limit or envs.agents > 1)
            findings += _of_repeats(envs, seed)
        except ForwardModelError as error:
            findings.append(Finding("interface", f"{error}."))
    if not is_masked:  # Gymnasium's checker would take illegal actions
        findings += _of_gymnasium(make)
    return Trial(findings, figures)


def _play(envs: Environments, seed: int, acts: list[alone.Act], most: int, until: float = np.inf) -> Episode:
    """With several agents, of the first one's observations and their mean reward."""
    obs, r = list[np.ndarray](), list[float]()
    for before, step in islice(alone.episode(envs, seed, acts), most):
        game = step.game or step
        obs += [flat(step.s_next)[0]] if obs else [flat(before)[0], flat(step.s_next)[0]]
        r.append(game.r[0])
        if time.monotonic() > until:
            break
    return Episode(np.array(obs), np.array(r), bool(game.terminated[0]), bool(game.truncated[0]))


def _random(envs: Environments, seed: int) -> list[alone.Act]:
    return [alone.at_random(envs.action_space, derive_seed(seed, row)) for row in range(envs.rows)]


def _random_episodes(envs: Environments, steps: int, seconds: float, seed: int) -> tuple[list[Episode], float]:
    steps = min(steps, max(KEPT_NUMBERS // sum(Entries(envs.observation_space).sizes), 1))
    episodes, taken, began = list[Episode](), 0, time.monotonic()
    while taken < steps and not (episodes and time.monotonic() > began + seconds):
        own = derive_seed(seed, len(episodes))
        episodes.append(_play(envs, own, _random(envs, own), steps - taken, began + seconds))
        taken += len(episodes[-1].r)
    return episodes, taken / (time.monotonic() - began)


def _figures(envs: Environments, episodes: list[Episode]) -> dict[str, Any]:
    def spread(values: Any) -> dict[str, float]:
        return {"min": float(np.min(values)), "mean": float(np.mean(values)), "max": float(np.max(values))}

    low, high = symptoms.extremes(episodes)
    rewards = np.concatenate([episode.r for episode in episodes])
    figures = {"observation_space": str(envs.observation_space), "action_space": str(envs.action_space)}
    found: dict[str, Any] = {**figures, "steps": len(rewards), "reward": spread(rewards)}
    found["observation"] = {"min": float(low.min()), "max": float(high.max())}
    found["ranges_of_entries"] = spread(high - low)
    if whole := [episode for episode in episodes if episode.terminated or episode.truncated]:
        found["length"] = spread([len(episode.r) for episode in whole])
        found["random_return"] = spread([episode.r.sum() for episode in whole])
    return found | {"episodes": len(whole), "terminated": sum(episode.terminated for episode in whole)}


def _of_rewards(episodes: list[Episode]) -> Iterator[Finding]:
    steps = sum(len(episode.r) for episode in episodes)
    returns = [episode.r.sum() for episode in episodes if episode.terminated or episode.truncated]
    if not any(episode.r.any() for episode in episodes):
        yield symptoms.without_reward(steps)
    elif len(returns) >= symptoms.FEWEST_EPISODES and len(set(returns)) == 1:
        text = f"Every episode returned {returns[0]:.4g}, and a better one may be rare: try --optim dqn or sac."
        yield Finding("same return", text, is_fault=False)
    if not returns and steps >= ENDLESS_EPISODE:
        yield Finding("endless", f"No episode ended in {steps:,} steps: give --max_episode_steps.", is_fault=False)


def _same(one: Episode, other: Episode) -> bool:
    return np.array_equal(one.obs, other.obs) and np.array_equal(one.r, other.r)


def _of_repeats(envs: Environments, seed: int) -> Iterator[Finding]:
    def play(of_episode: int, of_actions: int) -> Episode:
        return _play(envs, derive_seed(seed, of_episode), _random(envs, of_actions), COMPARED_STEPS)

    draw = "Call super().reset(seed=seed), and draw all chance from self.np_random."
    firsts = [play(number, number) for number in range(COMPARED_SEEDS)]
    if not all(_same(first, play(number, number)) for number, first in enumerate(firsts)):
        text = "The seed is ignored, or something lasts beyond reset: the same seed and actions gave another episode."
        yield Finding("seed", f"{text} {draw}")
        return
    many = range(COMPARED_SEEDS, 16 * COMPARED_SEEDS)  # short episodes may be alike by chance
    others = many if len(firsts[0].r) < symptoms.FEWEST_STEPS else many[:COMPARED_SEEDS]
    if all(_same(firsts[0], play(number, 0)) for number in others):
        yield Finding(
            "identical", f"The episodes are identical for all seeds, so only one is learned and tested. {draw}"
        )
    if all(_same(firsts[number % COMPARED_SEEDS], play(number % COMPARED_SEEDS, number)) for number in others):
        yield Finding(
            "no effect", "The actions have no effect: others gave the same episodes. See that step uses them."
        )
    elif idle := _idle_dimensions(envs, seed):
        text = f"action{idle} had no effect in the first steps: see that step uses all of the action."
        yield Finding("idle", text, is_fault=False)


def _idle_dimensions(envs: Environments, seed: int) -> list[int]:
    space = envs.action_space
    if not (isinstance(space, gym.spaces.Box) and len(space.shape) == 1 and 1 < space.shape[0] <= MOST_DIMENSIONS):
        return []

    def play(changed: int | None) -> Episode:
        usual, other = alone.at_random(space, 0), alone.at_random(space, 1)
        is_changed = np.arange(space.shape[0]) == changed
        acts = [lambda obs, mask: np.where(is_changed, other(obs, mask), usual(obs, mask))] * envs.rows
        return _play(envs, seed, acts, STEPS_A_DIMENSION)

    first = play(None)
    return [dimension for dimension in range(space.shape[0]) if _same(first, play(dimension))]


def _of_gymnasium(make: Callable[[], Any]) -> list[Finding]:
    findings = []
    with closing(as_env(env := make())), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if isinstance(env, gym.Env):
                check_env(env, skip_render_check=True, skip_close_check=True)
        except Exception as error:  # it reports by assertions, and lets the environment's own errors through
            findings.append((f"{error}" or type(error).__name__, True))
    findings += [(str(warning.message), False) for warning in caught]
    plain = [(" ".join(re.sub(r"\x1b\[\d+m|WARN: ", "", text).split()), is_fault) for text, is_fault in findings]
    kept = (pair for pair in dict.fromkeys(plain) if not _LEFT_OUT.search(pair[0]))
    return [Finding("gymnasium", f"Gymnasium's checker: {text:.300}", is_fault) for text, is_fault in kept]
