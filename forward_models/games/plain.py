"""A game written in plain Python, one state at a time, and the adapter that batches it."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from forward_models.games.base import MAX_MOVES, BatchedGame, Positions, Rows
from forward_models.protocol import ForwardModelError

REQUIRED = ("num_actions", "initial_state", "legal_actions", "next_state", "to_move", "result", "observe")


class Game(Protocol):
    """Two players, full information and no chance. A state is any value that `next_state` leaves unchanged.

    It may also have `symmetries(observation, policy)`, which lists the equivalent pairs, and for `moyo play`
    `render(state)` and `action_name(state, action)`, which return text.
    """

    num_actions: int

    def initial_state(self) -> Any: ...

    def legal_actions(self, state: Any) -> Iterable[int]: ...

    def next_state(self, state: Any, action: int) -> Any: ...

    def to_move(self, state: Any) -> int:
        """0 or 1. A player may move twice in a row."""

    def result(self, state: Any) -> float | None:
        """None until the game ends; then from -1 to 1, for player 0."""

    def observe(self, state: Any) -> Any:
        """A float array, as the mover sees it: planes or a vector."""


def _objects(states: Iterable[Any]) -> np.ndarray:
    return np.fromiter(states, object)  # np.array would look inside states that are tuples or arrays


class PlainGame(BatchedGame):
    def __init__(self, game: Any) -> None:
        self.game, self.name = game, getattr(game, "name", type(game).__name__)
        if missing := [name for name in REQUIRED if not hasattr(game, name)]:
            raise ForwardModelError(f"{self.name} is not a Game: it lacks {', '.join(missing)}")
        if not isinstance(game.num_actions, Integral) or game.num_actions < 1:
            raise ForwardModelError(f"{self.name}.num_actions must be a positive integer, not {game.num_actions!r}")
        self.num_actions, self.max_moves = int(game.num_actions), max(getattr(game, "max_moves", 0) or 0, MAX_MOVES)
        if (result := game.result(first := game.initial_state())) is not None:
            raise ForwardModelError(
                f"{self.name}.result gives {result!r} for the initial state: return None until the game ends"
            )
        self.observation_shape = self._observe(first).shape
        if not (1 <= len(self.observation_shape) <= 3 and all(self.observation_shape)):
            raise ForwardModelError(
                f"{self.name}.observe must return a vector, a board [rows, columns] or planes [planes, rows, columns], "
                f"not shape {list(self.observation_shape)}"
            )

    def initial(self, count: int) -> np.ndarray:
        return _objects(self.game.initial_state() for _ in range(count))

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _objects(map(self.game.next_state, states, actions.tolist()))

    def look(self, states: np.ndarray) -> Positions:
        game, count = self.game, len(states)
        obs, legal = np.zeros((count, *self.observation_shape), np.float32), np.zeros((count, self.num_actions), bool)
        movers, results = np.zeros(count, np.int64), np.full(count, np.nan, np.float32)
        rows: list[int] = []
        actions: list[int] = []
        for row, state in enumerate(states):
            if (result := game.result(state)) is not None:
                results[row] = self._checked_result(result)
                continue
            if (mover := game.to_move(state)) not in (0, 1):
                raise ForwardModelError(
                    f"{self.name}.to_move returned {mover!r}: it must be 0 or 1, the number of the player to move"
                )
            if (seen := self._observe(state)).shape != self.observation_shape:
                shapes = f"{list(seen.shape)} after {list(self.observation_shape)}"
                raise ForwardModelError(f"{self.name}.observe must keep one shape, but gave {shapes}")
            movers[row], obs[row] = mover, seen
            actions.extend(game.legal_actions(state))
            if len(actions) == len(rows):
                raise ForwardModelError(
                    f"{self.name} has no legal move, and no result either, in the state {state!r:.300}: "
                    "end the game there, or add an action that passes"
                )
            rows += [row] * (len(actions) - len(rows))
        legal[rows, self._checked_actions(actions)] = True
        if not np.isfinite(obs).all():
            raise ForwardModelError(f"{self.name}.observe returned a number that is not finite")
        return Positions(obs, legal, movers, results)

    def _observe(self, state: Any) -> np.ndarray:
        seen = self.game.observe(state)
        try:
            return np.asarray(seen, np.float32)
        except (TypeError, ValueError) as error:
            raise ForwardModelError(f"{self.name}.observe must return one array of numbers: {error}") from error

    def _checked_result(self, result: Any) -> float:
        if isinstance(result, bool | np.bool_ | str | tuple | list) or not -1 <= result <= 1:
            raise ForwardModelError(
                f"{self.name}.result returned {result!r}: it must be None, or a number from -1 to 1 for player 0"
            )
        return result

    def _checked_actions(self, actions: list[int]) -> np.ndarray:
        found = np.array(actions, None if actions else int)
        if found.ndim != 1 or found.dtype.kind not in "iu" or ((found < 0) | (found >= self.num_actions)).any():
            fits = (each for each in actions if isinstance(each, Integral) and 0 <= int(each) < self.num_actions)
            wrong = next(iter(set(map(repr, actions)) - set(map(repr, fits))), repr(actions[0]))
            raise ForwardModelError(
                f"{self.name}.legal_actions must list integers from 0 to {self.num_actions - 1}, but it gave {wrong}"
            )
        return found

    def augment(self, stored: np.ndarray, targets: Rows, random: np.random.Generator) -> tuple[np.ndarray, Rows]:
        if not hasattr(self.game, "symmetries"):
            return stored, targets
        obs, turned = stored.copy(), (policy := targets["policy"]).copy()
        for row, draw in enumerate(random.random(len(obs)).tolist()):
            pairs = list(self.game.symmetries(stored[row].copy(), policy[row].copy()))
            # The list may or may not have the pair itself.
            if not any(np.array_equal(image, policy[row]) for _, image in pairs[:1] + pairs[-1:]):
                pairs.append((stored[row], policy[row]))
            obs[row], turned[row] = pairs[int(draw * len(pairs))]
        return obs, targets | {"policy": turned}

    def render(self, states: np.ndarray) -> str:
        shown = getattr(self.game, "render", str)(states[0])
        return "" if shown is None else str(shown)  # it may have printed the board itself

    def action_name(self, states: np.ndarray, action: int) -> str:
        return str(self.game.action_name(states[0], action) if hasattr(self.game, "action_name") else action)
