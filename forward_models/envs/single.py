"""One environment of a pool: checked, limited in time, and restarted when it ends."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from forward_models.envs.action_log import ActionLog
from forward_models.envs.base import Settings
from forward_models.envs.checks import Checks, Fault, allows, legal_mask
from forward_models.protocol import ForwardModel, ForwardModelError
from forward_models.seeds import derive_seed
from forward_models.spaces import category_sizes

# Keys of a plain model's step that are not its own additions to the sample.
RESERVED = {"s", "a", "r", "s_next", "terminated", "truncated", "mask", "mask_next", "info"}


class PlainEnv(gym.Env):
    """A plain forward model behind Gymnasium's interface."""

    def __init__(self, model: Any) -> None:
        self.model: Any = model
        if not isinstance(model, ForwardModel) or not all(
            hasattr(model, f"{x}_space") for x in ("observation", "action")
        ):
            raise ForwardModelError(
                f"{type(model).__name__} is not a simulator: give a Gymnasium Env or VectorEnv, or an object with "
                "reset, get_curr_state_rep, forward, observation_space and action_space"
            )
        self.observation_space, self.action_space = self.model.observation_space, self.model.action_space
        self.extras: dict[str, np.ndarray] = {}
        self._extra_keys: list[str] | None = None
        for optional in ("get_actions", "render", "close"):
            if hasattr(model, optional):
                setattr(self, optional, getattr(model, optional))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.model.reset(int(self.np_random.integers(2**31)))
        return self.model.get_curr_state_rep(), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        step = self.model.forward(action)
        if not isinstance(step, Mapping) or "r" not in step:
            raise Fault(f"forward must return a dict with the reward as 'r', not {step!r}")
        if self._extra_keys is None:
            self._extra_keys = [k for k in step if k not in RESERVED and np.asarray(step[k]).dtype.kind in "biuf"]
        if missing := [key for key in self._extra_keys if key not in step]:
            raise Fault(f"forward gave {missing[0]!r} at its first step but not now; put occasional keys in 'info'")
        self.extras = {key: np.array(step[key]) for key in self._extra_keys}
        ended = step.get("terminated", False), step.get("truncated", False)
        return self.model.get_curr_state_rep(), step["r"], *ended, {**step, **step.get("info", {})}


def as_env(model: Any) -> gym.Env:
    return model if isinstance(model, gym.Env) else PlainEnv(model)


def name_of(env: Any) -> str:
    inner = env.unwrapped
    return inner.spec.id if inner.spec else type(inner.model if isinstance(inner, PlainEnv) else inner).__name__


class Result(NamedTuple):
    r: float
    terminated: bool
    truncated: bool
    s_next: Any
    mask_next: np.ndarray | None
    info: dict[str, float]
    extras: dict[str, np.ndarray]
    obs: Any  # differs from s_next after a restart
    mask: np.ndarray | None


class Slot:
    def __init__(self, env: gym.Env, label: str, opt: Settings) -> None:
        self.env, self._label, self._limit = env, label, opt.max_episode_steps
        self._checks = Checks(env.observation_space, env.action_space, opt.info_keys)
        asks = category_sizes(env.action_space) and env.has_wrapper_attr("get_actions")
        self._get_actions = env.get_wrapper_attr("get_actions") if asks else None
        self._steps = self._episode_steps = 0

    def reset(self, seed: int, episode: int = 0) -> Result:
        self._seed, self._episode = seed, episode
        return self._guard(self._idle)

    def action_log(self) -> dict[str, Any]:
        return {**self._log.state_dict(), "seed": self._seed, "episode": self._episode, "steps": self._steps}

    def restore(self, saved: Mapping[str, Any]) -> Result | None:
        """The latest result again, or None if the environment has taken another course."""
        if saved["actions"] is None:
            return None
        result, actions = self.reset(saved["seed"], saved["episode"]), saved["actions"]
        for action in actions.tolist() if isinstance(self.env.action_space, gym.spaces.Discrete) else actions.copy():
            if result.mask is not None and not allows(self.env.action_space, result.mask, action):
                return None
            result = self.step(action, restart=False)
            if result.terminated or result.truncated:
                return None
        self._steps = saved["steps"]
        return result if self._log.same_rewards(saved) else None

    def step(self, action: Any, restart: bool) -> Result:
        return self._guard(self._step, action, restart)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _guard(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return function(*arguments)
        except Exception as error:
            where = f"{self._label}, step {self._steps}"
            if isinstance(error, Fault):
                raise ForwardModelError(f"{where}: {error}") from None
            error.add_note(f"in {where}")
            raise

    def _idle(self) -> Result:
        obs, mask = self._start()
        return Result(0.0, False, False, obs, mask, {}, {}, obs, mask)

    def _start(self) -> tuple[Any, np.ndarray | None]:
        # A seed an episode, so that any one can be played again without those before it.
        self._log = ActionLog(derive_seed(self._seed, self._episode) if self._episode else self._seed)
        obs, info = self.env.reset(seed=self._log.seed)
        self._episode_steps = 0
        return self._checks.observation(obs), self._mask(info, False, False)

    def _mask(self, info: Mapping[str, Any], terminated: bool, truncated: bool) -> np.ndarray | None:
        given = info.get("action_mask")
        if self._get_actions and not terminated and (actions := self._get_actions()) is not None:
            given = legal_mask(self.env.action_space, actions)
        return self._checks.mask(given, terminated, truncated)

    def _step(self, action: Any, restart: bool) -> Result:
        self._steps += 1
        self._episode_steps += 1
        self._log.add(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        terminated = bool(terminated)
        truncated = not terminated and bool(truncated or self._episode_steps == self._limit)
        checks = self._checks
        last = checks.observation(obs), self._mask(info, terminated, truncated)
        r, chosen = checks.reward(reward), checks.info(info)
        extras = self.env.extras if type(self.env) is PlainEnv else {}
        self._log.reward += r
        following = last
        if restart and (terminated or truncated):
            self._episode += 1
            following = self._start()
        return Result(r, terminated, truncated, *last, chosen, extras, *following)
