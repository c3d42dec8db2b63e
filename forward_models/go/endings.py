"""Who owned each point at the end of a recorded game, and by how much it was won."""

from typing import Any, NamedTuple

import numpy as np

from forward_models.go import results
from forward_models.go.board import Board

PLAYOUTS = 6
TOLERANCE = 4.0  # points: a playout that misses the counted result by this much counts 1/e times
CONTRARY = 0.02  # the weight of a playout that the player who resigned wins
MOST_NEUTRAL = 0.2  # of the board; marks that leave more are unfinished
RESIGNED_BY = 0.25  # points for each line of the board: nobody resigns when less behind
OWNED = 127  # by Black, as a data set keeps it
UNKNOWN = {"ownership": np.zeros(0, np.int8), "margin": np.float32(np.nan)}  # in data sets before version 3


class Ending(NamedTuple):
    ownership: np.ndarray  # by point, from 1 for Black to -1 for White
    margin: float  # Black's lead by area, after komi

    def stored(self) -> dict[str, Any]:
        return {"ownership": np.rint(self.ownership * OWNED).astype(np.int8), "margin": np.float32(self.margin)}


def ending(board: Board, result: str, territory: np.ndarray, seed: int) -> Ending:
    """`territory` holds the record's marks by point, or nothing.

    Without marks that fit the result, the game is played out several times, and playouts count by how well they
    agree with it. That matters most after a resignation, which often follows a death that playouts may miss.
    """
    counted = results.margin(result)
    winner, weights = results.winner(result) if results.resigned(result) else 0, np.ones(PLAYOUTS)
    if len(territory):
        owners = np.where(territory, territory, board.colours())
        marked = float(owners.sum() - board.komi)
        fits = marked * winner >= 0 if counted is None else abs(marked - counted) <= board.size
        if fits and np.mean(owners == 0) <= MOST_NEUTRAL:
            return Ending(owners, marked if counted is None else counted)
    outcomes = board.playouts(PLAYOUTS, np.random.default_rng(seed))
    margins = outcomes.sum(1) - board.komi
    if counted is not None:
        errors = np.abs(margins - counted)
        weights = np.exp((errors.min() - errors) / TOLERANCE)
    elif winner:
        weights = np.where(margins * winner > 0, 1, CONTRARY)
    weights = weights / weights.sum()
    margin = float(weights @ margins) if counted is None else counted
    if winner:
        margin = winner * max(winner * margin, RESIGNED_BY * board.size)
    return Ending(weights @ outcomes, margin)
