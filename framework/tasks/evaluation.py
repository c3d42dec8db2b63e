"""`rl.evaluate`: the returns of any policy, on episodes that depend on the seed alone."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from forward_models import spaces
from forward_models.envs import alone, atari
from forward_models.envs.base import Environments
from forward_models.envs.global_state import WithState
from forward_models.envs.make import make_env
from forward_models.seeds import derive_seed
from framework.acting.actor_keys import part_of
from framework.agent import Agent
from framework.config.experience import EnvOptions, NetworkOptions
from framework.config.options import view
from framework.errors import UsageError
from framework.io.intervals import interval, interval_text
from framework.streams.episodes import episode_seed
from framework.tasks.loading import load_agent

RANDOM = "random"


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The result of `evaluate`. `one - other` gives the paired differences of two on the same episodes.

    Attributes:
        returns: The return of each episode.
        seed: The seed of the episodes.
        mean: The mean return.
        interval: The 95% confidence interval of the mean, or None for one episode.
        std: The standard deviation of the returns.
        worst: The lowest return.
    """

    returns: np.ndarray
    seed: int

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        return interval(self.returns)

    @property
    def std(self) -> float:
        return float(self.returns.std(ddof=1)) if len(self.returns) > 1 else 0.0

    @property
    def worst(self) -> float:
        return float(self.returns.min())

    def __sub__(self, other: "Evaluation") -> "Evaluation":
        if (self.seed, len(self.returns)) != (other.seed, len(other.returns)):
            raise UsageError("a paired difference needs the same episodes: evaluate both with one seed= and episodes=")
        return Evaluation(self.returns - other.returns, self.seed)

    def __repr__(self) -> str:
        bounds = f" (95% interval {interval_text(self.returns)})" if self.interval else ""
        return f"{self.mean:.4g}{bounds}, deviation {self.std:.4g}, worst {self.worst:.4g} of {len(self.returns)}"

    def summary(self) -> dict[str, Any]:
        return {"interval": self.interval, "std": self.std, "worst": self.worst, "returns": self.returns.tolist()}


def evaluate(
    policy: Any, env: Any, *, episodes: int = 100, seed: int = 0, max_episode_steps: int | None = None
) -> Evaluation:
    """Play `episodes` episodes of `env`, and return their `Evaluation`. The same `seed` gives the same episodes.

    `policy` is an agent, a checkpoint, "random", or a function of the observation. A function that has a parameter
    `mask` gets the legal actions too. `env` is an id, a class, a factory, or an instance, which stays open.
    """
    if episodes < 1 or seed < 0 or (max_episode_steps is not None and max_episode_steps < 1):
        raise UsageError("episodes and max_episode_steps must be at least 1, and seed at least 0")
    is_random = isinstance(policy, str) and policy == RANDOM
    if isinstance(policy, str | os.PathLike) and not is_random:
        policy = load_agent(os.fspath(policy))
    if not (is_random or isinstance(policy, Agent) or callable(policy)):
        raise UsageError('a policy is an agent, a checkpoint, a function of the observation, or "random"')
    is_instance = not isinstance(env, str | type) and hasattr(env, "observation_space")
    with alone.opened(_made(env, is_instance, policy, max_episode_steps), max_episode_steps, not is_instance) as envs:
        begin, returns = _beginning(policy, envs), []
        for number in range(episodes):
            acts = [begin(derive_seed(seed, number, row)) for row in range(envs.rows)]
            steps = alone.episode(envs, episode_seed(seed, number), acts)
            returns.append(sum(float((step.game or step).r[0]) for _, step in steps))
    return Evaluation(np.array(returns), seed)


def _made(env: Any, is_instance: bool, policy: Any, limit: int | None) -> Any:
    is_agent = isinstance(policy, Agent)
    preprocesses = is_agent and view(policy.opt, EnvOptions).atari
    if isinstance(env, str):
        env = make_env(env, {}, limit, preprocesses)
    elif not is_instance:
        if not callable(env):
            raise UsageError(f"env must be an id, a class, a factory or an environment, not {type(env).__name__}")
        env = env()
    env = atari.preprocessed_if_bare(env) if preprocesses else env
    return WithState(env) if is_agent and view(policy.opt, NetworkOptions).critic_state else env


def _beginning(policy: Any, envs: Environments) -> Callable[[int], alone.Act]:
    """A function that starts an agent's episode, from a seed for its own choices."""
    if isinstance(policy, str):
        return lambda seed: alone.at_random(envs.action_space, seed)
    if isinstance(policy, Agent):
        _require_fit(policy, envs)
        if statistics := policy.actor.env_statistics:
            envs.load_statistics(statistics, frozen=True)
        return lambda seed: policy.start_episode()
    if "mask" in inspect.signature(policy).parameters:
        return lambda seed: lambda obs, mask: policy(obs, mask=mask)
    return lambda seed: lambda obs, mask: policy(obs)


def _require_fit(agent: Agent, envs: Environments) -> None:
    if (columns := agent.actor.columns) and columns.fits(envs.observation_space, envs.action_space):
        return
    actor, keys = agent.actor, agent.actor.needed_keys
    if actor.observation_space is None or actor.action_space is None:
        raise UsageError("this agent has not acted in an environment: give its `predict` as the policy")
    seen = envs.observation_space
    seen = part_of(seen, keys) if set(keys) <= set(getattr(seen, "spaces", ())) else seen
    for ours, theirs in ((part_of(actor.observation_space, keys), seen), (actor.action_space, envs.action_space)):
        if not spaces.same_space(ours, theirs):
            raise UsageError(f"the agent was made for {ours}, but the environment has {theirs}")
