"""Single environments, pooled. The transitions are the same wherever they are stepped."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import optree

from forward_models.envs.base import Environments, Settings, Step
from forward_models.envs.executors import Calls, InCaller, InProcesses, InThreads, WorkerDied
from forward_models.envs.orders import Order
from forward_models.envs.plain import as_env, name_of
from forward_models.envs.single import Result, Slot
from forward_models.protocol import ForwardModelDied


def _stack(items: Sequence[Any]) -> Any:
    if items[0] is None:
        return None
    if isinstance(items[0], np.ndarray):
        return np.array(items)
    return optree.tree_map(lambda *leaves: np.array(leaves), *items)


class Pool(Environments):
    """`first` is an environment that `make` has already made. `prepare` runs in a thread before it steps."""

    saves_between_episodes = True

    def __init__(
        self, first: Any, make: Callable[[], Any], count: int, role: str, opt: Settings, prepare: Callable[[], object]
    ) -> None:
        env = as_env(first)
        self.count, self.name = count, f"{name_of(env)} ({role})"
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self.has_time_limit = bool(opt.max_episode_steps) or env.has_wrapper_attr("_max_episode_steps")
        self.render_fps, self.renders_itself = env.metadata.get("render_fps", 30), env.render_mode == "human"
        if isinstance(env, gym.wrappers.FrameStackObservation) and isinstance(env.observation_space, gym.spaces.Box):
            self.stacked_frames = env.stack_size
        self._steps, self._all = 0, np.ones(count, bool)
        name = self.name
        needed: Any = SimpleNamespace(max_episode_steps=opt.max_episode_steps, info_keys=opt.info_keys)

        def slot(number: int, model: Any = None) -> Slot:
            return Slot(
                as_env(make() if model is None else model), f"environment {number} of {name}", needed, role == "test"
            )

        self._executor: InCaller | InThreads | InProcesses
        if opt.nprocess:
            env.close()
            self._executor = InProcesses(slot, count, min(opt.nprocess, count), opt.seed)
        else:
            local = InCaller({number: slot(number, None if number else env) for number in range(count)}, prepare)
            self._executor = InThreads(local, min(opt.nthread, count)) if opt.nthread else local

    def _call(self, method: str, calls: Calls) -> dict[int, Any]:
        try:
            return self._executor.call(method, calls)
        except WorkerDied as death:
            numbers = ", ".join(map(str, death.args[0]))
            hint = "" if self._steps else '; a script that uses --nprocess needs `if __name__ == "__main__":`'
            where = f"environment {numbers} of {self.name}, step {self._steps}"
            raise ForwardModelDied(f"{where}: the worker process died{hint}") from None

    def reset(self, seeds: Sequence[int]) -> None:
        self._latest: list[Result] = self._each("reset", [(seed,) for seed in seeds])
        self._look()

    def state_dict(self) -> Any:
        return self._each("state_dict", [()] * self.count)

    def restore(self, saved: Any, orders: Sequence[Order] = ()) -> bool:
        self._latest = self._each("restore", [(action_log, orders) for action_log in saved])
        if restored := all(result is not None for result in self._latest):
            self._look()
        return restored

    def obey(self, order: Order) -> list[Any]:
        return self._each("obey", [(order,)] * self.count)

    def orders_in_log(self) -> int:
        return max(self._each("orders_in_log", [()] * self.count))

    def has_stale_copies(self) -> bool:
        return isinstance(self._executor, InProcesses) and self._executor.recipe_has_changed()

    def statistics(self) -> list[dict[str, Any]]:
        return [part for parts in self._each("statistics", [()] * self.count) for part in parts]

    def load_statistics(self, statistics: dict[str, Any], frozen: bool) -> None:
        self._each("load_statistics", [(statistics, frozen)] * self.count)

    def _each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        results = self._call(method, dict(enumerate(arguments)))
        return [results[number] for number in range(self.count)]

    def _look(self) -> None:
        self.obs = _stack([result.obs for result in self._latest])
        self.mask = _stack([result.mask for result in self._latest])

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        self._steps += 1
        valid = self._all if active is None else active.copy()
        # A copy: an environment may clip its action in place. Plain ints suit every user's Discrete.
        given = actions.tolist() if self._discrete else actions.copy()
        stepped = self._call("step", {n: (given[n], active is None) for n in valid.nonzero()[0].tolist()})
        results = [next(iter(stepped.values()))] * self.count  # a filler for those that rest
        for number, result in stepped.items():
            self._latest[number] = results[number] = result
        r, terminated, truncated, s_next, mask_next, info, extras, _, _ = zip(*results, strict=True)
        self._look()
        unchanged = not (any(terminated) or any(truncated))
        obs, mask = (self.obs, self.mask) if unchanged else (_stack(s_next), _stack(mask_next))
        added = _stack(extras) if extras[0] else {}
        return Step(valid, np.array(r), np.array(terminated), np.array(truncated), obs, mask, info, added)

    def render(self) -> Any:
        return self._call("render", {0: ()})[0]

    def close(self) -> None:
        self._executor.close()
