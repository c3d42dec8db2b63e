"""One environment of a pool: checked, limited in time, and restarted when it ends."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np

from forward_models.envs import normalizers
from forward_models.envs.action_log import ActionLog
from forward_models.envs.base import LEARN_FROM, Settings
from forward_models.envs.checks import OLD_API, Checks, Fault, allows, from_old_api, legal_mask
from forward_models.envs.multi_agent import JointEnv
from forward_models.envs.orders import Order, Place, Repetition, carry_out
from forward_models.envs.plain import PlainEnv
from forward_models.protocol import ForwardModelError
from forward_models.seeds import derive_seed
from forward_models.spaces import category_sizes, is_composite, split_action

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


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


def _generators(env: gym.Env) -> list[Any]:
    return [value for value in vars(env).values() if type(value) in _GENERATORS]


class Slot:
    """Each episode has a seed, but a seeded reset can be slow: ALE loads its game again.

    So most training episodes get theirs through `np_random`, which to an ordinary environment is the same. The action
    log then goes back to the last seeded reset, for the sake of any other generator that the environment has.
    """

    def __init__(self, env: gym.Env, label: str, opt: Settings, testing: bool) -> None:
        self.env, self._label, self._limit = env, label, opt.max_episode_steps
        self._checks = Checks(env.observation_space, env.action_space, opt.info_keys)
        self._composite, self._adapted = is_composite(env.action_space), type(env) in (PlainEnv, JointEnv)
        has = [name for name in ("get_actions", "action_masks") if env.has_wrapper_attr(name)]
        self._mask_sources = has if category_sizes(env.action_space) or self._composite else []
        self._steps, self._episode_steps, self._testing = 0, 0, testing
        self._always_seeds, self._log = testing or self._adapted, ActionLog(0)
        self._resets: list[tuple[int, int]] = []  # for each episode in the log, its first action's place and its seed
        self._places: list[tuple[int, Place]] = []  # of the orders since the log began, by their numbers
        if testing:
            normalizers.show_true_rewards(env)

    def reset(self, seed: int, episode: int = 0) -> Result:
        self._seed, self._episode = seed, episode
        return self._guard(self._idle, self._episode_seed)

    @property
    def _episode_seed(self) -> int:
        return derive_seed(self._seed, self._episode) if self._episode else self._seed

    def state_dict(self) -> dict[str, Any]:
        place = {"seed": self._seed, "episode": self._episode, "steps": self._steps, "ended": self._ended}
        notes = {"resets": np.array(self._resets), "normalizers": self._normalizers, "orders": list(self._places)}
        return self._log.state_dict() | place | notes

    def restore(self, saved: Mapping[str, Any], orders: Sequence[Order]) -> Result | None:
        """The latest result again, or None if the environment has taken another course."""
        self._seed, self._episode, self._resets = saved["seed"], saved["episode"], []
        again = Repetition(orders, saved.get("orders", ()), self.obey)
        again.up_to(None)
        if "normalizers" in saved:
            normalizers.load_state(self.env, saved["normalizers"])
        resets = saved["resets"].tolist() if "resets" in saved else [(0, self._episode_seed)]
        result = None if saved["actions"] is None else self._replay(saved["actions"], resets, again)
        again.finish()
        self._steps = saved["steps"]
        if result is None or self._ended != saved.get("ended", False) or not self._log.same_rewards(saved):
            self._resets = []
            return None
        return result

    def _replay(self, actions: np.ndarray, resets: list[tuple[int, int]], again: Repetition) -> Result | None:
        starts, seeds = zip(*resets, strict=True)
        for seed, episode in zip(seeds, np.split(actions.copy(), starts[1:]), strict=True):
            result = self._guard(self._idle, seed)
            again.up_to(self._place)
            for action in episode.tolist() if isinstance(self.env.action_space, gym.spaces.Discrete) else episode:
                if self._ended or not (result.mask is None or allows(self.env.action_space, result.mask, action)):
                    return None
                result = self.step(action, restart=False)
                again.up_to(self._place)
        return result

    @property
    def _place(self) -> Place:
        return len(self._resets), len(self._log.actions or ())

    def obey(self, order: Order) -> Any:
        answer = carry_out(self.env, order)
        if order.kind != "get_attr":
            self._places.append((order.number, self._place))
        return answer

    def orders_in_log(self) -> int:
        return len(self._places)

    def statistics(self) -> list[normalizers.Statistics]:
        return normalizers.read(self.env)

    def load_statistics(self, statistics: normalizers.Statistics, frozen: bool) -> None:
        normalizers.load(self.env, statistics, frozen)
        self._resets = []  # the log could not repeat this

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
            if isinstance(error, Fault) or from_old_api(error):
                raise ForwardModelError(f"{where}: {error if isinstance(error, Fault) else OLD_API}") from None
            error.add_note(f"in {where}")
            raise

    def _idle(self, seed: int) -> Result:
        obs, mask = self._start(seed)
        return Result(0.0, False, False, obs, mask, {}, {}, obs, mask)

    def _start(self, seed: int) -> tuple[Any, np.ndarray | None]:
        inner, result = self.env.unwrapped, None
        if self._resets and self._log.is_short and not self._always_seeds:
            self._resets.append((len(self._log.actions or ()), seed))
            inner.np_random = np.random.default_rng(seed)
            generators, result = _generators(inner), self.env.reset()
            self._always_seeds = generators != _generators(inner)  # it has made one anew, from no seed
        if result is None or self._always_seeds:
            self._log, self._resets, self._normalizers = ActionLog(seed), [(0, seed)], normalizers.state_of(self.env)
            self._places = []
            result = self.env.reset(seed=seed)
            self._always_seeds |= inner.np_random_seed != seed  # it does not seed in Gymnasium's way
        obs, info = result
        self._episode_steps, self._ended = 0, False
        if not isinstance(info, Mapping):
            raise Fault(OLD_API)
        return (obs := self._checks.observation(obs)), self._mask(obs, info, False, False)

    def _mask(self, obs: Any, info: Mapping[str, Any], terminated: bool, truncated: bool) -> np.ndarray | None:
        given = info.get("action_mask")
        for name in () if terminated else self._mask_sources:
            if name == "get_actions" and (actions := self.env.get_wrapper_attr(name)()) is not None:
                given = legal_mask(self.env.action_space, actions)
            elif name == "action_masks" and given is None:
                given = given() if callable(given := self.env.get_wrapper_attr(name)) else given
        return self._checks.mask(self._checks.mask_in(obs) if given is None else given, terminated, truncated)

    def _step(self, action: Any, restart: bool) -> Result:
        self._steps += 1
        self._episode_steps += 1
        self._log.add(action)
        action = split_action(self.env.action_space, action) if self._composite else action
        obs, reward, terminated, truncated, info = self.env.step(action)
        terminated = bool(terminated)
        truncated = not terminated and bool(truncated or self._episode_steps == self._limit)
        checks, self._ended = self._checks, terminated or truncated
        if not isinstance(info, Mapping):
            raise Fault(f"step must return a dict as its info, not {info!r}")
        last = (obs := checks.observation(obs)), self._mask(obs, info, terminated, truncated)
        r, chosen = checks.reward(reward), checks.info(info)
        extras = cast(Any, self.env).extras if self._adapted else {}
        if LEARN_FROM in info and not self._testing:
            extras = {LEARN_FROM: info[LEARN_FROM]}
        self._log.reward += r
        following = last
        if restart and (terminated or truncated):
            self._episode += 1
            following = self._start(self._episode_seed)
        return Result(r, terminated, truncated, *last, chosen, extras, *following)
