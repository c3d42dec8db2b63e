"""A game written in plain Python, one state at a time, and the adapter that batches it."""

import inspect
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from forward_models.games.base import MAX_MOVES, Augmented, BatchedGame, Choices, Positions, Rows
from forward_models.games.luck import DICE, REAL
from forward_models.games.returns import duel_result, each_players
from forward_models.protocol import ForwardModelError

VOID_DEALS = 1000  # in a row, at most
REQUIRED = ("num_actions", "initial_state", "legal_actions", "next_state", "to_move", "result", "observe")


class Game(Protocol):
    """A game in which players take turns. A state is any value that `next_state` leaves unchanged.

    `initial_state` and `next_state` may have a parameter `random`, which gets a NumPy generator for all their chance.

    It may also have `num_players`, which is 2 otherwise; `hidden = True`, if `observe` is all that the mover knows;
    `cooperative = True`; `score(state)`, which is what each player has earned so far;
    `symmetries(observation, policy)`, which lists the equivalent pairs; `render(state)` or `render(state, player)`,
    and `action_name(state, action)`, which return text; and `sides`, the names of two players in its records.
    """

    num_actions: int

    def initial_state(self) -> Any: ...

    def legal_actions(self, state: Any) -> Iterable[int]: ...

    def next_state(self, state: Any, action: int) -> Any: ...

    def to_move(self, state: Any) -> int:
        """The number of a player, from 0. A player may move twice in a row."""

    def result(self, state: Any) -> float | Sequence[float] | None:
        """None until the game ends, and then each player's return. Of two, a single number is player 0's gain."""

    def observe(self, state: Any) -> Any:
        """A float array, as the mover sees it: planes or a vector."""


def objects(states: Iterable[Any]) -> np.ndarray:
    return np.fromiter(states, object)  # np.array would look inside states that are tuples or arrays


def takes(method: Any, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(method).parameters
    except (TypeError, ValueError):  # it is missing, or compiled
        return False


def _positive(game: Any, name: str, attribute: str, default: int | None = None) -> int:
    value = getattr(game, attribute, default)
    if not isinstance(value, Integral) or int(value) < 1:
        raise ForwardModelError(f"{name}.{attribute} must be a positive integer, not {value!r}")
    return int(value)


class PlainGame(BatchedGame):
    def __init__(self, game: Any, is_duel: bool) -> None:
        self.game, self.name, self.is_duel = game, getattr(game, "name", type(game).__name__), is_duel
        self.num_players = _positive(game, self.name, "num_players", 2)
        required = [name for name in REQUIRED if name != "to_move" or self.num_players > 1]
        if missing := [name for name in required if not hasattr(game, name)]:
            raise ForwardModelError(f"{self.name} is not a Game: it lacks {', '.join(missing)}")
        self.num_actions = _positive(game, self.name, "num_actions")
        self.max_moves = max(getattr(game, "max_moves", 0) or 0, MAX_MOVES)
        self.hidden = getattr(game, "hidden", False) is True
        self.is_cooperative = self.num_players == 1 or (getattr(game, "cooperative", False) is True and not is_duel)
        self.reads_score = callable(getattr(game, "score", None))
        self._deals = takes(game.initial_state, "random")
        self.has_chance = self._deals or self.moves_have_chance
        self._to_move = getattr(game, "to_move", lambda state: 0)
        self.sides, self.symmetries = self._checked_sides(), getattr(game, "symmetry_tables", None)
        self.observation_shape = self._observe(self._deal(0)[0]).shape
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

    def _deal(self, seed: int) -> tuple[Any, int]:
        """A first state, and the luck that follows it. A deal that is already over is void."""
        luck = int(seed)
        for _ in range(VOID_DEALS if self._deals else 1):
            luck = DICE.prepare(luck, REAL) if self.has_chance else luck
            state = self.game.initial_state(random=DICE.random) if self._deals else self.game.initial_state()
            if (result := self.game.result(state)) is None:
                return state, luck
        raise ForwardModelError(
            f"{self.name}.result gives {result!r} for the initial state: return None until the game ends"
        )

    def dealt(self, seeds: Sequence[int]) -> np.ndarray:
        return objects(self._deal(seed)[0] for seed in seeds)

    def initial(self, count: int) -> np.ndarray:
        return self.dealt([0] * count)

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return objects(map(self.game.next_state, states, actions.tolist()))

    def own_states(self, states: np.ndarray) -> Iterable[Any]:
        return states

    def own_state(self, states: np.ndarray) -> Any:
        return next(iter(self.own_states(states)))

    def with_luck(self, states: np.ndarray, luck: int) -> np.ndarray:
        """The same positions, with all the same chance to come."""
        return states

    def look(self, states: np.ndarray) -> Positions:
        game, count, players = self.game, len(states), range(self.num_players)
        obs, legal = np.zeros((count, *self.observation_shape), np.float32), np.zeros((count, self.num_actions), bool)
        movers, results = np.zeros(count, np.int64), np.full(count, np.nan, np.float32)
        earned = None if self.is_duel else np.zeros((count, self.num_players), np.float32)
        rows: list[int] = []
        actions: list[int] = []
        for row, state in enumerate(self.own_states(states)):
            if (result := game.result(state)) is not None:
                results[row] = (returns := self._returns(result))[0]
                if earned is not None:
                    earned[row] = returns
                continue
            if earned is not None and self.reads_score:
                earned[row] = each_players(f"{self.name}.score", game.score(state), self.num_players)
            if (mover := self._to_move(state)) not in players:
                raise ForwardModelError(
                    f"{self.name}.to_move returned {mover!r}: it must be the number of the player to move, "
                    f"from 0 to {self.num_players - 1}. For more players, set num_players"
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
        return Positions(obs, legal, movers, results, earned)

    def _observe(self, state: Any) -> np.ndarray:
        seen = self.game.observe(state)
        try:
            return np.asarray(seen, np.float32)
        except (TypeError, ValueError) as error:
            raise ForwardModelError(f"{self.name}.observe must return one array of numbers: {error}") from error

    def _returns(self, result: Any) -> Sequence[float]:
        """Player 0's comes first."""
        if self.is_duel:
            return [duel_result(f"{self.name}.result", result)]
        return each_players(f"{self.name}.result", result, self.num_players)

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
        if (result := self.game.result(state := self.own_state(states))) is not None:
            return Choices(0, [], float(self._returns(result)[0]))
        return Choices(int(self._to_move(state)), list(map(int, self.game.legal_actions(state))), np.nan)

    def from_own_state(self, state: Any) -> np.ndarray:
        if hasattr(self.game, "is_state") and not self.game.is_state(state):
            raise ForwardModelError(f"this {type(state).__name__} is not a state of {self.name}")
        return objects([state])

    def render(self, states: np.ndarray) -> str:
        return self.render_for(states, self.choices(states).mover)

    def render_for(self, states: np.ndarray, player: int) -> str:
        state = self.own_state(states)
        render: Any = getattr(self.game, "render", str)
        if takes(render, "player"):
            shown = render(state, player=player)
        elif self.hidden:  # a `render` that does not know for whom it is may show everything
            choices = self.choices(states)
            shown = f"You observe:\n{self._observe(state)}" if choices.actions and choices.mover == player else None
        else:
            shown = render(state)
        return "" if shown is None else str(shown)  # it may have printed the board itself

    def action_name(self, states: np.ndarray, action: int) -> str:
        if not hasattr(self.game, "action_name"):
            return str(action)
        return str(self.game.action_name(self.own_state(states), action))
