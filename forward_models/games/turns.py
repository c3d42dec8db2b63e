"""A PettingZoo environment whose agents take turns, as a `Game`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from forward_models.envs.multi_agent import shared_space
from forward_models.protocol import ForwardModelError

SEEDS = 2**31  # which every environment takes


def with_turns(env: Any) -> Any:
    """The environment in which agents take turns, if this is one or wraps one, and otherwise None."""
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        return env.aec_env
    return env if hasattr(env, "agent_iter") else None


class _Table:
    """An environment with its game under way."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.latest: Turn | None = None


class Turn(NamedTuple):
    table: _Table
    mover: int | None  # None at the end
    obs: np.ndarray
    legal: list[int]
    earned: tuple[float, ...]


class TurnTaking:
    """An environment cannot go back to a state, nor say what it hides. So it counts as hidden, and is never searched.

    `make` gives another environment like `env`, for each game that is played at the same time.
    """

    hidden = True

    def __init__(self, env: Any, make: Callable[[], Any]) -> None:
        if not getattr(env, "possible_agents", None):
            raise ForwardModelError("a PettingZoo environment must list its possible_agents")
        self.name = getattr(env, "metadata", {}).get("name", type(env.unwrapped).__name__)
        self._agents, self._make = list(env.possible_agents), make
        actions, space = shared_space(env, "action_space"), shared_space(env, "observation_space")
        if not isinstance(actions, spaces.Discrete):
            raise ForwardModelError(
                f"agents that take turns need Discrete actions, and {self.name} has {actions}. "
                "If they can all act at once, use its parallel_env"
            )
        self.num_players, self.num_actions, self._first_action = len(self._agents), int(actions.n), int(actions.start)
        self._is_packed = isinstance(space, spaces.Dict) and set(space) == {"observation", "action_mask"}
        self._space = space["observation"] if isinstance(space, spaces.Dict) and self._is_packed else space
        self._tables = [_Table(env)]
        self._free = list(self._tables)

    def _new_table(self) -> _Table:
        env = with_turns(self._make())
        if any(env.unwrapped is table.env.unwrapped for table in self._tables):
            raise ForwardModelError(
                "forward_model_generator returned the same object twice: make a new one at each call"
            )
        self._tables.append(_Table(env))
        return self._tables[-1]

    def initial_state(self, random: np.random.Generator) -> Turn:
        seed = int(random.integers(SEEDS))
        table = self._free.pop() if self._free else self._new_table()
        table.env.reset(seed=seed)
        return self._next_turn(table, [0.0] * self.num_players)

    def next_state(self, state: Turn, action: int) -> Turn:
        if state.table.latest is not state:
            raise ForwardModelError(f"{self.name} is an environment, which cannot go back to an earlier state")
        state.table.env.step(self._first_action + action)
        return self._next_turn(state.table, list(state.earned))

    def _next_turn(self, table: _Table, earned: list[float]) -> Turn:
        """Those who are out of the game get one more turn, for their last reward."""
        env = table.env
        while env.agents:
            mover = self._agents.index(env.agent_selection)
            obs, reward, terminated, truncated, info = env.last()
            earned[mover] += float(reward)
            if not (terminated or truncated):
                table.latest = Turn(table, mover, self._array(obs), self._legal(obs, info), tuple(earned))
                return table.latest
            env.step(None)
        table.latest = None
        self._free.append(table)
        return Turn(table, None, np.empty(0), [], tuple(earned))

    def _array(self, obs: Any) -> np.ndarray:
        obs = obs["observation"] if self._is_packed else obs
        keeps_shape = isinstance(self._space, spaces.Box | spaces.MultiBinary) and 1 <= np.ndim(obs) <= 3
        return np.array(obs if keeps_shape else spaces.flatten(self._space, obs), np.float32)

    def _legal(self, obs: Any, info: dict[str, Any]) -> list[int]:
        mask = obs.get("action_mask") if isinstance(obs, dict) else None
        mask = info.get("action_mask") if mask is None else mask
        return list(range(self.num_actions)) if mask is None else np.flatnonzero(mask).tolist()

    def is_state(self, state: Any) -> bool:
        return isinstance(state, Turn)

    def legal_actions(self, state: Turn) -> list[int]:
        return state.legal

    def to_move(self, state: Turn) -> int | None:
        return state.mover

    def score(self, state: Turn) -> tuple[float, ...]:
        return state.earned

    def result(self, state: Turn) -> tuple[float, ...] | None:
        return state.earned if state.mover is None else None

    def observe(self, state: Turn) -> np.ndarray:
        return state.obs
