"""A Gymnasium VectorEnv, in any of its three autoreset modes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from multiprocessing.connection import wait
from operator import itemgetter
from typing import Any

import numpy as np
import optree
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import NormalizeObservation

from forward_models.envs import last_observations, normalizers, snapshots
from forward_models.envs.action_log import ActionLog
from forward_models.envs.base import Environments, Settings, Step
from forward_models.envs.checks import LARGEST_REWARD, OLD_API, Checks, Fault, allows, from_old_api, legal_mask
from forward_models.envs.orders import Order, Place, Repetition, carry_out_in_vector
from forward_models.envs.plain import name_of
from forward_models.envs.tensor_bridge import TensorBridge, is_by_row, on_host
from forward_models.protocol import ForwardModelDied, ForwardModelError


def _row(info: Mapping[str, Any], row: Any, keys: Sequence[str]) -> dict[str, Any]:
    """One environment's part of a vector's info, in which `_key` says who gave `key`."""
    found: dict[str, Any] = {}
    for key in keys:
        name, _, rest = (key, "", "") if key in info else key.partition(".")
        if name in info and (f"_{name}" not in info or info[f"_{name}"][row]):
            if not isinstance(values := info[name], Mapping):
                found |= {} if rest else {name: values[row]}
            else:
                parts = [rest] if rest else [part for part in values if not part.startswith("_")]
                found[name] = found.get(name, {}) | _row(values, row, parts)
    return found


def _can_reset_some(env: Any) -> bool:
    whole = any(isinstance(layer, NormalizeObservation) for layer in normalizers.layers(env))
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv) and not whole


def _mask_source(env: VectorEnv) -> Callable[[], Any] | None:
    """A function that asks a vector, or the environments within it, for a mask of each."""
    for layer in normalizers.layers(env):
        if callable(method := getattr(layer, "action_masks", None)):
            return method
    inner: Any = env.unwrapped
    if normalizers.each_has(env, "get_actions"):
        space = inner.single_action_space
        return lambda: [None if each is None else legal_mask(space, each) for each in inner.call("get_actions")]
    return partial(inner.call, "action_masks") if normalizers.each_has(env, "action_masks") else None


class Vector(Environments):
    def __init__(self, env: VectorEnv, role: str, opt: Settings) -> None:
        self._env, self.count, self.name = env, env.num_envs, f"{name_of(env)} ({role})"
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self._io = TensorBridge(env)
        self.has_time_limit = bool(env.spec and env.spec.max_episode_steps)
        self.render_fps, self.renders_itself = env.metadata.get("render_fps", 30), env.render_mode == "human"
        # The attribute first: vector environments of one class can share, and overwrite, one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._checks = Checks(self.observation_space, self.action_space, opt.info_keys)
        self._keys = ["action_mask", *opt.info_keys]
        self._steps, self._limit = 0, opt.max_episode_steps
        self._resets_some = self._mode == AutoresetMode.DISABLED or _can_reset_some(env)
        self._ask_masks = _mask_source(env) if not isinstance(self.action_space, Box) else None
        self._keeping: Callable[[], AbstractContextManager[None]] = nullcontext
        if self._mode == AutoresetMode.SAME_STEP:
            self._keeping = partial(last_observations.kept, env)
        self._last_guard = last_observations.Guard(env)
        self._log, self._places = ActionLog(0), list[tuple[int, Place]]()
        if role == "test":
            normalizers.show_true_rewards(env)

    @contextmanager
    def _located(self, row: int | None = None) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            row = fault.row if row is None else row
            which = self.name if row is None else f"environment {row} of {self.name}"
            raise ForwardModelError(f"{which}, step {self._steps}: {fault}") from None
        except (EOFError, ConnectionError) as error:  # how AsyncVectorEnv finds that a worker is gone
            if not (dead := self._dead_workers(patience=1)):
                raise
            where = f"environment {', '.join(map(str, dead))} of {self.name}, step {self._steps}"
            raise ForwardModelDied(f"{where}: the worker process died") from error
        except (AttributeError, TypeError, ValueError) as error:
            if from_old_api(error):
                raise ForwardModelError(f"{self.name}: {OLD_API}") from None
            raise

    @property
    def _processes(self) -> Sequence[Any]:
        return getattr(self._env.unwrapped, "processes", ())

    def _dead_workers(self, patience: float = 0) -> list[int]:
        """A pipe breaks a moment before its process can be seen to have ended."""
        sentinels = [process.sentinel for process in self._processes]
        ended = wait(sentinels, patience) if sentinels else []
        return [row for row, sentinel in enumerate(sentinels) if sentinel in ended]

    def _each(self, function: Callable[[int], Any], rows: Any) -> list[Any]:
        results = []
        for row in rows:
            with self._located(row):
                results.append(function(row))
        return results

    def _observe(self, obs: Any) -> Any:
        return self._checks.observation(obs, (self.count,))

    def _first_masks(self, info: Mapping[str, Any], rows: Any) -> list[Any]:
        given = self._given_masks([_row(info, row, self._keys) for row in range(self.count)])
        return self._each(lambda row: self._checks.mask(given[row]), rows)

    def _given_masks(self, infos: list[dict[str, Any]], restarted: Any = ()) -> list[Any]:
        """Environments that have `restarted` can no longer be asked about the episode that has ended."""
        given = [info.get("action_mask") for info in infos]
        with self._located():
            asked = on_host(self._ask_masks()) if self._ask_masks else self._checks.mask_in(self.obs)
        if asked is None:
            return given
        return [asked[row] if mask is None and row not in restarted else mask for row, mask in enumerate(given)]

    def reset(self, seeds: Sequence[int]) -> None:
        self._log, self._places = ActionLog(seeds[0]), []
        with self._located():
            obs, info = self._io.reset(seed=seeds[0])  # it gives each its own stream
            self.obs = self._observe(obs)
        masks = self._first_masks(info, range(self.count))
        self.mask = np.array(masks) if self._checks.masked else None
        self._restarting, self._ages = np.zeros(self.count, bool), np.zeros(self.count, int)

    def state_dict(self) -> Any:
        """One for all, from the start of the run: a vector's own restarts take no seed."""
        saved = self._log.state_dict() | {"orders": list(self._places)}
        if saved["actions"] is None and (attributes := snapshots.take(self._env)) is not None:
            saved |= {"attributes": attributes, "own": self._own_state()}
        return saved

    def _own_state(self) -> dict[str, Any]:
        return {"obs": self.obs, "mask": self.mask, "restarting": self._restarting, "ages": self._ages}

    def _load_own_state(self, saved: dict[str, Any]) -> None:
        self.obs, self.mask, self._restarting, self._ages = (
            saved[key] for key in ("obs", "mask", "restarting", "ages")
        )

    def _same_rewards(self, saved: Any) -> bool:
        return self._log.same_rewards(saved)

    def restore(self, saved: Any, orders: Sequence[Order] = ()) -> bool:
        again = Repetition(orders, saved.get("orders", ()), self.obey)
        again.up_to(None)
        restored = self._replay(saved, again)
        again.finish()
        return restored

    def _replay(self, saved: Any, again: Repetition) -> bool:
        if saved["actions"] is None and "attributes" not in saved:
            return False
        self.reset([saved["seed"]])
        if saved["actions"] is None:
            again.finish()
            snapshots.put_back(self._env, saved["attributes"], self._io.device)
            self._load_own_state(saved["own"])
            self._log.actions = None
            return True
        for actions in saved["actions"]:
            again.up_to(self._place)
            if self.mask is not None and not all(map(partial(allows, self.action_space), self.mask, actions)):
                return False
            self.step(actions)
        return self._same_rewards(saved)

    @property
    def _place(self) -> Place:
        return 0, len(self._log.actions or ())

    def obey(self, order: Order) -> list[Any]:
        answers = carry_out_in_vector(self._env, order)
        if order.kind != "get_attr":
            self._places.append((order.number, self._place))
        return answers

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        self._steps, before = self._steps + 1, self.obs
        self._log.add(actions)
        with self._located(), self._keeping():
            obs, r, terminated, truncated, info = self._io.step(actions)
            self.obs = s_next = self._observe(obs)
        r, terminated = np.array(on_host(r), float), np.array(terminated, bool)
        truncated = np.array(truncated, bool) & ~terminated
        over, reward = terminated | truncated, float(r.sum())
        if not abs(reward) <= LARGEST_REWARD:
            self._each(lambda row: self._checks.reward(r[row]), range(self.count))
        self._log.reward += reward
        ended = () if self._mode == AutoresetMode.NEXT_STEP else np.flatnonzero(over)
        restarted = ended if self._mode == AutoresetMode.SAME_STEP else ()
        if len(restarted):
            s_next = self._last_observations(info, restarted, before, obs)
        mask_next, chosen = None, list[dict[str, float]]()
        if self.mask is not None or self._keys[1:] or self._ask_masks or "action_mask" in info:  # a loop over the rows
            infos = self._infos(info, restarted)
            self.mask = mask_next = self._next_masks(self._given_masks(infos, restarted), terminated, truncated)
            chosen = self._each(lambda row: self._checks.info(infos[row]), range(self.count if self._keys[1:] else 0))

        # In NEXT_STEP mode, the step after an episode's end only resets: it is no transition.
        valid = ~self._restarting if active is None else active & ~self._restarting
        if self._mode == AutoresetMode.NEXT_STEP:
            self._restarting = over
        elif len(ended):
            self._restart(info, over, reset=self._mode == AutoresetMode.DISABLED)
        if self._limit and active is None:  # whole episodes are cut by their caller
            truncated = truncated | self._cut(valid, over)
        return Step(valid, r, terminated, truncated, s_next, mask_next, chosen, {})

    def _infos(self, info: Mapping[str, Any], restarted: Any) -> list[dict[str, Any]]:
        infos = [_row(info, row, self._keys) for row in range(self.count)]
        for row in restarted:
            # The rest is about the next episode, except what a wrapper of the vector says of this one.
            summaries = {key: value for key, value in infos[row].items() if isinstance(value, Mapping)}
            infos[row] = summaries | _row(info.get("final_info", {}), row, self._keys)
        return infos

    def _last_observations(self, info: Mapping[str, Any], ended: Any, before: Any, first: Any) -> Any:
        s_next = optree.tree_map(np.copy, self.obs)
        by_row = is_by_row(final := info["final_obs"], self.observation_space)

        def last(row: int) -> Any:
            given = on_host(final[row]) if by_row else optree.tree_map(itemgetter(row), final)
            earlier, following = (optree.tree_map(itemgetter(row), batch) for batch in (before, first))
            self._last_guard.check(earlier, given, following)
            return self._checks.observation(given)

        finals = self._each(last, ended)
        optree.tree_map_(lambda batch, *parts: batch.__setitem__(ended, parts), s_next, *finals)
        return s_next

    def _next_masks(self, given: list[Any], terminated: np.ndarray, truncated: np.ndarray) -> Any:
        if self.mask is None and all(mask is None for mask in given):
            return None
        masks = self._each(
            lambda row: self._checks.mask(given[row], terminated[row], truncated[row]), range(self.count)
        )
        return np.array(masks) if self._checks.masked else None

    def _cut(self, valid: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Restart the episodes that have reached --max_episode_steps, or all if they cannot be reset singly."""
        self._ages = np.where(ended, 0, self._ages + valid)
        rows = self._ages == self._limit
        if rows.any():
            rows |= not self._resets_some
            self._restart({}, rows, reset=True)
            self._ages[rows], self._restarting = 0, self._restarting & ~rows
        return rows & valid & ~ended

    def _restart(self, info: Mapping[str, Any], ended: np.ndarray, reset: bool) -> None:
        if reset:
            with self._located():
                obs, info = self._io.reset(options={"reset_mask": ended.copy()} if self._resets_some else None)
                self.obs = self._observe(obs)
        if self.mask is not None:
            self.mask = self.mask.copy()
            self.mask[ended] = self._first_masks(info, np.flatnonzero(ended))

    def statistics(self) -> list[dict[str, Any]]:
        return normalizers.read(self._env)

    def load_statistics(self, statistics: dict[str, Any], frozen: bool) -> None:
        normalizers.load(self._env, statistics, frozen)

    def render(self) -> Any:
        frames = self._env.render()
        return frames[0] if frames is not None else None

    def close(self) -> None:
        # AsyncVectorEnv would wait for the answer of a worker that has died.
        if self._dead_workers():
            for process in self._processes:
                process.kill()
                process.join()
            self._env.unwrapped.closed = True
        else:
            self._env.close()
