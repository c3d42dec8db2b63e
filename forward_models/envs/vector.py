"""A Gymnasium VectorEnv, in any of its three autoreset modes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import numpy as np
import optree
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import NormalizeObservation

from forward_models.envs.action_log import ActionLog
from forward_models.envs.base import Environments, Settings, Step
from forward_models.envs.checks import Checks, Fault, allows
from forward_models.envs.single import name_of
from forward_models.protocol import ForwardModelError


def _row(info: Mapping[str, Any], row: Any, keys: Sequence[str]) -> dict[str, Any]:
    """One environment's part of a vector's info, in which `_key` says who gave `key`."""
    return {key: info[key][row] for key in keys if key in info and (f"_{key}" not in info or info[f"_{key}"][row])}


def _can_reset_some(env: Any) -> bool:
    if env is env.unwrapped:
        return isinstance(env, SyncVectorEnv | AsyncVectorEnv)
    return not isinstance(env, NormalizeObservation) and _can_reset_some(env.env)


class Vector(Environments):
    def __init__(self, env: VectorEnv, role: str, opt: Settings) -> None:
        self._env, self.count, self.name = env, env.num_envs, f"{name_of(env)} ({role})"
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.has_time_limit = bool(env.spec and env.spec.max_episode_steps)
        self.render_fps, self.renders_itself = env.metadata.get("render_fps", 30), env.render_mode == "human"
        # The attribute first: vector environments of one class can share, and overwrite, one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._checks = Checks(self.observation_space, self.action_space, opt.info_keys)
        self._keys = ["action_mask", *opt.info_keys]
        self._steps, self._limit = 0, opt.max_episode_steps
        self._resets_some = self._mode == AutoresetMode.DISABLED or _can_reset_some(env)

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
            raise ForwardModelError(f"{where}: the worker process died") from error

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
        return self._each(lambda row: self._checks.mask(_row(info, row, self._keys).get("action_mask")), rows)

    def reset(self, seeds: Sequence[int]) -> None:
        self._log = ActionLog(seeds[0])
        with self._located():
            obs, info = self._env.reset(seed=seeds[0])  # it gives each its own stream
            self.obs = self._observe(obs)
        masks = self._first_masks(info, range(self.count))
        self.mask = np.array(masks) if self._checks.masked else None
        self._restarting, self._ages = np.zeros(self.count, bool), np.zeros(self.count, int)

    def state_dict(self) -> Any:
        """One for all, from the start of the run: a vector's own restarts take no seed."""
        return self._log.state_dict()

    def restore(self, saved: Any) -> bool:
        if saved["actions"] is None:
            return False
        self.reset([saved["seed"]])
        for actions in saved["actions"]:
            if self.mask is not None and not all(map(partial(allows, self.action_space), self.mask, actions)):
                return False
            self.step(actions)
        return self._log.same_rewards(saved)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        self._steps += 1
        self._log.add(actions)
        with self._located():
            obs, r, terminated, truncated, info = self._env.step(actions.copy())
            self.obs = s_next = self._observe(obs)
        r, terminated = np.array(r, float), np.array(terminated, bool)
        truncated = np.array(truncated, bool) & ~terminated
        ended = np.flatnonzero(terminated | truncated)
        self._each(lambda row: self._checks.reward(r[row]), np.flatnonzero(~np.isfinite(r)))
        self._log.reward += float(r.sum())
        infos = [_row(info, row, self._keys) for row in range(self.count)]
        if self._mode == AutoresetMode.SAME_STEP and len(ended):
            s_next = self._last_observations(info, ended)
            for row in ended:
                infos[row] = _row(info.get("final_info", {}), row, self._keys)
        self.mask = mask_next = self._next_masks(infos, terminated, truncated)
        chosen = self._each(lambda row: self._checks.info(infos[row]), range(self.count)) if self._keys[1:] else infos

        # In NEXT_STEP mode, the step after an episode's end only resets: it is no transition.
        valid = ~self._restarting if active is None else active & ~self._restarting
        if self._mode == AutoresetMode.NEXT_STEP:
            self._restarting = terminated | truncated
        elif len(ended):
            self._restart(info, terminated | truncated, reset=self._mode == AutoresetMode.DISABLED)
        if self._limit and active is None:  # whole episodes are cut by their caller
            truncated = truncated | self._cut(valid, terminated | truncated)
        chosen = [{key: value for key, value in row.items() if key != "action_mask"} for row in chosen]
        return Step(valid, r, terminated, truncated, s_next, mask_next, chosen, {})

    def _last_observations(self, info: Mapping[str, Any], ended: np.ndarray) -> Any:
        s_next = optree.tree_map(np.copy, self.obs)
        finals = self._each(lambda row: self._checks.observation(info["final_obs"][row]), ended)
        optree.tree_map_(lambda batch, *parts: batch.__setitem__(ended, parts), s_next, *finals)
        return s_next

    def _next_masks(self, infos: list[dict[str, Any]], terminated: np.ndarray, truncated: np.ndarray) -> Any:
        if self.mask is None and not any("action_mask" in info for info in infos):
            return None
        masks = self._each(
            lambda row: self._checks.mask(infos[row].get("action_mask"), terminated[row], truncated[row]),
            range(self.count),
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
                obs, info = self._env.reset(options={"reset_mask": ended.copy()} if self._resets_some else None)
                self.obs = self._observe(obs)
        if self.mask is not None:
            self.mask = self.mask.copy()
            self.mask[ended] = self._first_masks(info, np.flatnonzero(ended))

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
