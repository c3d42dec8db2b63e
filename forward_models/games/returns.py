"""What a plain game's `result` and `score` may give."""

import math
from numbers import Real
from typing import Any

import numpy as np

from forward_models.protocol import ForwardModelError


def is_number(value: Any) -> bool:
    if type(value) not in (float, int):  # which need no slow look at their kind
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            return False
    return math.isfinite(value)


def is_duel_result(value: Any) -> bool:
    return is_number(value) and -1 <= value <= 1


def duel_result(method: str, value: Any) -> float:
    if not is_duel_result(value):
        raise ForwardModelError(
            f"{method} returned {value!r}, after numbers from -1 to 1 for player 0 in all the games that were tried: "
            "for other units, always return a pair with each player's return"
        )
    return value


def each_players(method: str, value: Any, players: int) -> Any:
    """A number for each. In a game of two, a single one is player 0's gain and player 1's loss."""
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim == 1):
        if len(value) == players and all(map(is_number, value)):
            return value
    elif players <= 2 and is_number(value):
        return (value, -value)[:players]
    wanted = {1: "a number", 2: "a number for player 0, or one for each of the two players"}
    raise ForwardModelError(
        f"{method} returned {value!r:.200}: it must be {wanted.get(players, f'a number for each of {players} players')}"
    )
