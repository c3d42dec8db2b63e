"""A game for three players: whoever first has three marks in a row on a board of 5×5 wins.

python examples/games/three_in_a_row.py --max_seconds 120 --out runs/three
moyo play runs/three --game examples.games.three_in_a_row:ThreeInARow
"""

import numpy as np

import framework as rl

SIZE, MARKS = 5, "XOZ"
LINES = [
    [SIZE * (row + down * step) + column + right * step for step in range(3)]
    for row, column in np.ndindex(SIZE, SIZE)
    for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]
    if row + 2 * down < SIZE and 0 <= column + 2 * right < SIZE
]


class ThreeInARow:
    """A state is a string with a mark or a dot for each cell."""

    num_players, num_actions = 3, SIZE * SIZE

    def initial_state(self) -> str:
        return "." * self.num_actions

    def to_move(self, state: str) -> int:
        return (len(state) - state.count(".")) % 3

    def legal_actions(self, state: str) -> list[int]:
        return [cell for cell, mark in enumerate(state) if mark == "."]

    def next_state(self, state: str, action: int) -> str:
        return state[:action] + MARKS[self.to_move(state)] + state[action + 1 :]

    def result(self, state: str) -> list[int] | None:
        for a, b, c in LINES:
            if state[a] == state[b] == state[c] != ".":
                return [int(mark == state[a]) for mark in MARKS]
        return None if "." in state else [0, 0, 0]

    def observe(self, state: str) -> np.ndarray:
        """The mover's marks, those of the next player, and those of the last."""
        order = np.roll(list(MARKS), -self.to_move(state))
        return (order[:, None] == np.array(list(state))).reshape(3, SIZE, SIZE)

    def render(self, state: str) -> str:
        cells = [f"{cell if mark == '.' else mark:>3}" for cell, mark in enumerate(state)]
        return "\n".join("".join(cells[start : start + SIZE]) for start in range(0, len(state), SIZE))


if __name__ == "__main__":
    game, opt = ThreeInARow(), rl.parse_options(optim="alphazero")
    state = rl.run_rl(rl.make_agent(game, opt), {"forward_model_generator": lambda context, partition: game}, opt)
    print(f"It opens in cell {rl.load_player(state.saved_filename, 100, game).analyze().action}.")
