"""A game written in plain Python, one state at a time, and the adapter that batches it."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from forward_models.games.base import MAX_MOVES, Augmented, BatchedGame, Choices, Positions, Rows
from forward_models.protocol import ForwardModelError

REQUIRED = ("num_actions", "initial_state", "legal_actions", "next_state", "to_move", "result", "observe")


class Game(Protocol):
    """Two players, full information and no chance. A state is any value that `next_state` leaves unchanged.

    It may also have `symmetries(observation, policy)`, which lists the equivalent pairs; `render(state)` and
    `action_name(state, action)`, which return text; and `sides`, the names of the two players in its records.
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
        self.sides, self.symmetries = self._checked_sides(), getattr(game, "symmetry_tables", None)
        self.observation_shape = self._observe(first).shape
        if not (1 <= len(self.observation_shape) <= 3 and all(self.observation_shape)):
            raise ForwardModelError(
                f"{self.name}.observe must return a vector, a board [rows, columns] or planes [planes, rows, columns], "
                f"not shape {list(self.observation_shape)}"
            )

    def _checked_sides(self) -> tuple[str, str] | None:
        if (sides := getattr(self.game, "sides", None)) is None:
            return None
        # A game may use the word for something else, such as the sides of a die.
        are_names = isinstance(sides, tuple | list) and all(isinstance(side, str) for side in sides)
        names = [re.sub(r"\W", "", side).lower() for side in sides] if are_names else []
        return (names[0], names[1]) if len(set(names)) == len(names) == 2 and all(names) else None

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

    @property
    def augments(self) -> bool:
        return super().augments or hasattr(self.game, "symmetries")

    def _images(self, obs: np.ndarray, policy: np.ndarray) -> tuple[list[Any], int]:
        """The game's list may or may not have the pair itself. This one does, and says where."""
        pairs = list(self.game.symmetries(obs.copy(), policy.copy()))
        for place in (0, len(pairs) - 1) if pairs else ():
            if np.array_equal(pairs[place][1], policy):
                return pairs, place
        return [*pairs, (obs, policy)], len(pairs)

    def augment(self, stored: np.ndarray, targets: Rows, draws: np.ndarray) -> Augmented:
        if not hasattr(self.game, "symmetries"):
            return super().augment(stored, targets, draws)
        obs, policy, symmetry = stored.copy(), targets["policy"].copy(), np.empty(len(stored), np.int64)
        for row, draw in enumerate(draws.tolist()):
            pairs, itself = self._images(stored[row], targets["policy"][row])
            obs[row], policy[row] = pairs[place := int(draw * len(pairs))]
            symmetry[row] = (place - itself) % len(pairs)
        return Augmented(obs, targets | {"policy": policy}, symmetry)

    def point_sources(self, seen: Positions, symmetry: np.ndarray) -> np.ndarray:
        """It gives `symmetries` planes that hold the numbers of their points, to see where those go."""
        sources = super().point_sources(seen, symmetry)
        if not (hasattr(self.game, "symmetries") and symmetry.any()):
            return sources
        points, order = sources[0].copy(), np.arange(self.num_actions, dtype=np.float32)
        numbered = np.broadcast_to(points.reshape(self.observation_shape[-2:]), self.observation_shape)
        by_action = {
            np.asarray(image, np.float32).tobytes(): np.reshape(planes, (-1, len(points)))
            for planes, image in self._images(numbered.astype(np.float32), order)[0]
        }
        for row in np.flatnonzero(symmetry).tolist():
            pairs, itself = self._images(seen.obs[row], order)
            planes = by_action.get(np.asarray(pairs[(itself + symmetry[row]) % len(pairs)][1], np.float32).tobytes())
            if planes is None or (planes != planes[0]).any() or (np.sort(planes[0]) != points).any():
                raise ForwardModelError(
                    f"{self.name}.symmetries does more than to move the points of all planes alike, so a target for "
                    "each point cannot follow it: give --no-data_augmentation"
                )
            sources[row] = planes[0]
        return sources

    def choices(self, states: np.ndarray) -> Choices:
        if (result := self.game.result(state := states[0])) is not None:
            return Choices(0, [], float(self._checked_result(result)))
        return Choices(int(self.game.to_move(state)), list(map(int, self.game.legal_actions(state))), np.nan)

    def from_own_state(self, state: Any) -> np.ndarray:
        if hasattr(self.game, "is_state") and not self.game.is_state(state):
            raise ForwardModelError(f"this {type(state).__name__} is not a state of {self.name}")
        return _objects([state])

    def render(self, states: np.ndarray) -> str:
        shown = getattr(self.game, "render", str)(states[0])
        return "" if shown is None else str(shown)  # it may have printed the board itself

    def action_name(self, states: np.ndarray, action: int) -> str:
        return str(self.game.action_name(states[0], action) if hasattr(self.game, "action_name") else action)
