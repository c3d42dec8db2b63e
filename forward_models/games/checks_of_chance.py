"""Finds chance that a run could not repeat, and chance that a search could read before the players see it."""

import io
import pickle
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from forward_models.games.base import Positions, random_actions
from forward_models.games.plain import PlainGame
from forward_models.protocol import ForwardModelError

DEALS, PLIES = 64, 12  # in which games that look alike are sought
COMPARED_MOVES = 1500


def stray_chance(game: PlainGame, method: str) -> ForwardModelError:
    return ForwardModelError(
        f"{game.name}.{method} gives different states when it is called again, but a game must be deterministic and "
        f"keep all that changes in its states. For chance, give {method} a parameter `random`, and draw only from that "
        "NumPy generator. If the players cannot see all that is drawn, also set hidden = True"
    )


def look_alike(one: Positions, other: Positions) -> bool:
    pairs = zip(one, other, strict=True)
    return all(a is None or b is None or np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _pickled(state: Any) -> bytes | None:
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.fast = True  # or the bytes would also tell which parts are the same object
    try:
        pickler.dump(state)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError):
        return None
    return file.getvalue()


def are_equal(one: Any, other: Any) -> bool | None:
    """For two states of the game's own, even where no observation tells. None if that cannot be known."""
    with suppress(ValueError, RuntimeError):  # they hold arrays
        if (one == other) is True:
            return True
    first, second = _pickled(one), _pickled(other)
    return None if first is None or second is None else first == second


def require_all_shown(game: PlainGame, random: np.random.Generator) -> None:
    """Two games that have looked the same so far must go on alike, if they get the same moves and the same luck."""
    groups, budget = [game.dealt(range(DEALS))], COMPARED_MOVES
    for _ in range(PLIES):
        groups = [part for group in groups for part in _parts_that_look_alike(game, group)]
        for group in groups:
            first, *others = game.own_states(group)
            for row in [row for row, state in enumerate(others, 1) if not are_equal(first, state)]:
                if budget > 0:
                    budget -= _play_alike(game, game.with_luck(group[[0, row]], budget), random)
        groups = [_after_one_move(game, group, random) for group in groups]


def _parts_that_look_alike(game: PlainGame, states: np.ndarray) -> list[np.ndarray]:
    seen, rows = game.look(states), defaultdict(list)
    for row in np.flatnonzero(seen.ongoing).tolist():
        rows[b"".join(part[row].tobytes() for part in seen if part is not None)].append(row)
    return [states[alike] for alike in rows.values() if len(alike) > 1]


def _after_one_move(game: PlainGame, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return game.step(states, random_actions(game.look(states[:1]).legal, random).repeat(len(states)))


def _play_alike(game: PlainGame, pair: np.ndarray, random: np.random.Generator) -> int:
    """Returns the number of moves."""
    moves = 0
    while (seen := game.look(pair[:1])).ongoing[0] and look_alike(seen, game.look(pair[1:])):
        game.require_end(moves := moves + 1)
        pair = _after_one_move(game, pair, random)
    if not look_alike(seen, game.look(pair[1:])):
        raise ForwardModelError(
            f"{game.name} draws something that observe does not show, and that matters later. A search would read it "
            "from the state. Set hidden = True, or show it in observe, or draw it only when it is needed"
        )
    return moves
