"""A game for one player: the 8-puzzle, from a random start. Each move costs a point.

python examples/games/puzzle.py --max_seconds 600 --out runs/puzzle
moyo play runs/puzzle --game examples.games.puzzle:EightPuzzle
"""

from itertools import combinations

import numpy as np

import framework as rl

SOLVED, MOST_MOVES = (1, 2, 3, 4, 5, 6, 7, 8, 0), 100
DIRECTIONS = {"up": -3, "right": 1, "down": 3, "left": -1}  # in which the gap moves
State = tuple[tuple[int, ...], int]  # the tiles row by row, and the moves so far


class EightPuzzle:
    num_players, num_actions = 1, 4

    def initial_state(self, random: np.random.Generator) -> State:
        while True:
            tiles = tuple(random.permutation(9).tolist())
            if sum(a > b > 0 for a, b in combinations(tiles, 2)) % 2 == 0:  # the other half cannot be solved
                return tiles, 0

    def legal_actions(self, state: State) -> list[int]:
        row, column = divmod(state[0].index(0), 3)
        return [action for action, fits in enumerate([row > 0, column < 2, row < 2, column > 0]) if fits]

    def next_state(self, state: State, action: int) -> State:
        tiles, gap = list(state[0]), state[0].index(0)
        other = gap + list(DIRECTIONS.values())[action]
        tiles[gap], tiles[other] = tiles[other], 0
        return tuple(tiles), state[1] + 1

    def score(self, state: State) -> int:
        return -state[1]

    def result(self, state: State) -> int | None:
        return self.score(state) if state[0] == SOLVED or state[1] == MOST_MOVES else None

    def observe(self, state: State) -> np.ndarray:
        return (np.array(state[0])[:, None] == np.arange(9)).ravel()

    def render(self, state: State) -> str:
        return "{} {} {}\n{} {} {}\n{} {} {}".format(*state[0]).replace("0", ".")

    def action_name(self, state: State, action: int) -> str:
        return list(DIRECTIONS)[action]


if __name__ == "__main__":
    game, opt = EightPuzzle(), rl.parse_options(optim="alphazero")
    state = rl.run_rl(rl.make_agent(game, opt), {"forward_model_generator": lambda context, partition: game}, opt)
    print(f"It needs a mean of {state.test_errs['length']:.1f} moves, where {MOST_MOVES} is the limit.")
