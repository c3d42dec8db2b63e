"""Connect Four on bitboards. An action is a column.

Each column takes seven bits, from the bottom up. The seventh stays empty, so that no line runs into the next column.
"""

import numpy as np

from forward_models.games.base import Augmented, BatchedGame, Positions, Rows
from forward_models.games.symmetries import Symmetries
from forward_models.kernels import kernel

ROWS, COLUMNS = 6, 7
HEIGHT = ROWS + 1
MOVERS, WAITERS, PLY = range(3)  # a state: the discs of the player to move, those of the other, and the moves so far
DIRECTIONS = (1, HEIGHT, HEIGHT - 1, HEIGHT + 1)
OURS, THEIRS, WE_BEGAN = range(3)  # the planes
_GRID = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)


@kernel
def _has_four(discs: int) -> bool:
    for shift in DIRECTIONS:
        pairs = discs & (discs >> shift)
        if pairs & (pairs >> (2 * shift)):
            return True
    return False


@kernel
def _drop(states: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
    for number in range(len(states)):
        state = states[number]
        taken = state[MOVERS] | state[WAITERS]
        disc = (taken + (1 << (actions[number] * HEIGHT))) & ~taken  # the carry stops at the first free cell
        out[number, MOVERS], out[number, WAITERS] = state[WAITERS], state[MOVERS] | disc
        out[number, PLY] = state[PLY] + 1


@kernel
def _look(states: np.ndarray, obs: np.ndarray, legal: np.ndarray, result: np.ndarray) -> None:
    for number in range(len(states)):
        ours, theirs, ply = states[number, MOVERS], states[number, WAITERS], states[number, PLY]
        for column in range(COLUMNS):
            for row in range(ROWS):
                bit = column * HEIGHT + ROWS - 1 - row
                obs[number, OURS, row, column] = (ours >> bit) & 1
                obs[number, THEIRS, row, column] = (theirs >> bit) & 1
                obs[number, WE_BEGAN, row, column] = ply % 2 == 0
            legal[number, column] = not ((ours | theirs) >> (column * HEIGHT + ROWS - 1)) & 1
        if _has_four(theirs):
            result[number] = 1 if ply % 2 else -1
        else:
            result[number] = 0 if ply == ROWS * COLUMNS else np.nan


class ConnectFour(BatchedGame):
    name, num_actions, observation_shape = "connect_four", COLUMNS, (3, ROWS, COLUMNS)
    symmetries = Symmetries(np.stack([_GRID.ravel(), _GRID[:, ::-1].ravel()]), np.stack([_GRID[0], _GRID[0, ::-1]]))

    def initial(self, count: int) -> np.ndarray:
        return np.zeros((count, 3), np.int64)

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        _drop(states, actions.astype(np.int64), out := np.empty_like(states))
        return out

    def look(self, states: np.ndarray) -> Positions:
        obs = np.empty((len(states), *self.observation_shape), np.float32)
        legal, result = np.empty((len(states), COLUMNS), bool), np.empty(len(states), np.float32)
        _look(states, obs, legal, result)
        return Positions(obs, legal, states[:, PLY] % 2, result)

    def store(self, states: np.ndarray, obs: np.ndarray) -> np.ndarray:
        return states

    def augment(self, stored: np.ndarray, targets: Rows, draws: np.ndarray) -> Augmented:
        return super().augment(self.look(stored).obs, targets, draws)

    def render(self, states: np.ndarray) -> str:
        seen = self.look(states[:1])
        marks = np.array(list(".OX" if seen.mover[0] else ".XO"))
        cells = marks[(seen.obs[0, OURS] + 2 * seen.obs[0, THEIRS]).astype(int)]
        return "\n".join([*(" ".join(row) for row in cells), " ".join(map(str, range(COLUMNS)))])
