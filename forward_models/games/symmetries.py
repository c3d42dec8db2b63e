"""The symmetries of a board, as tables. Symmetry 0 changes nothing."""

import math
from typing import NamedTuple

import numpy as np


class Symmetries(NamedTuple):
    """For each symmetry and each place after it, the place that it has come from."""

    points: np.ndarray  # [symmetries, rows × columns]
    actions: np.ndarray  # [symmetries, actions]

    def drawn(self, draws: np.ndarray) -> np.ndarray:
        return len(self.points) - 1 - (draws * len(self.points)).astype(np.int64)


def of_square_board(side: int, other_actions: int = 0) -> Symmetries:
    """All eight, where the actions are the points row by row, and then some that no symmetry changes."""
    grid = np.arange(side * side).reshape(side, side)
    points = np.stack([np.rot90(each, turns).ravel() for each in (grid, grid.T) for turns in range(4)])
    others = np.tile(np.arange(side * side, side * side + other_actions), (len(points), 1))
    return Symmetries(points, np.hstack([points, others]))


def of_sliding_tiles(side: int) -> Symmetries:
    """All eight, where the actions are up, right, down and left."""
    middles = np.array([1, 5, 7, 3])  # of the sides of a board of 3×3
    sources = of_square_board(3).points[:, middles]
    return Symmetries(of_square_board(side).points, (sources[:, :, None] == middles).argmax(2))


def reordered(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Each row of `values` in the order of that row of `sources`, which covers its last axis or its last two."""
    flat = values.reshape(len(values), math.prod(values.shape[1:]) // sources.shape[1], sources.shape[1])
    return np.take_along_axis(flat, sources[:, None], 2).reshape(values.shape)
