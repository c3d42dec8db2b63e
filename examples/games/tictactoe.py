"""A game of your own: AlphaZero learns tic-tac-toe from its rules alone, and then meets every possible opponent.

python examples/games/tictactoe.py --max_seconds 60 --out runs/tictactoe
moyo play runs/tictactoe --game examples.games.tictactoe:TicTacToe
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import framework as rl

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class TicTacToe:
    """A state is a string of nine marks, row by row. X is player 0."""

    num_actions = 9

    def initial_state(self) -> str:
        return "." * 9

    def legal_actions(self, state: str) -> list[int]:
        return [cell for cell, mark in enumerate(state) if mark == "."]

    def next_state(self, state: str, action: int) -> str:
        return state[:action] + "XO"[self.to_move(state)] + state[action + 1 :]

    def to_move(self, state: str) -> int:
        return state.count("X") - state.count("O")

    def result(self, state: str) -> float | None:
        for a, b, c in LINES:
            if state[a] == state[b] == state[c] != ".":
                return 1 if state[a] == "X" else -1
        return None if "." in state else 0

    def observe(self, state: str) -> np.ndarray:
        sides = "OX" if self.to_move(state) else "XO"
        return np.array([mark == side for side in sides for mark in state], np.float32).reshape(2, 3, 3)

    def symmetries(self, observation: np.ndarray, policy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        board = policy.reshape(3, 3)
        for _ in range(4):
            observation, board = observation.swapaxes(1, 2), board.T
            yield observation, board.ravel()
            observation, board = observation[:, ::-1], board[::-1]
            yield observation, board.ravel()

    def render(self, state: str) -> str:
        """A free cell shows its action."""
        marks = [str(cell) if mark == "." else mark for cell, mark in enumerate(state)]
        return "\n".join(" ".join(marks[start : start + 3]) for start in (0, 3, 6))


def outcomes(game: TicTacToe, player: Any, seat: int, moves: tuple[int, ...] = ()) -> Iterator[float]:
    """The player's result in each line of play that an opponent can choose."""
    state = game.initial_state()
    for move in moves:
        state = game.next_state(state, move)
    if (result := game.result(state)) is not None:
        yield -result if seat else result
        return
    for action in [player.analyze(moves).action] if game.to_move(state) == seat else game.legal_actions(state):
        yield from outcomes(game, player, seat, (*moves, action))


if __name__ == "__main__":
    game, opt = TicTacToe(), rl.parse_options(optim="alphazero")
    state = rl.run_rl(rl.make_agent(game, opt), {"forward_model_generator": lambda context, partition: game}, opt)
    for simulations in (0, opt.simulations):
        player = rl.load_player(state.saved_filename, simulations, game)
        results = [result for seat in (0, 1) for result in outcomes(game, player, seat)]
        print(f"With {simulations} simulations, it loses {results.count(-1)} of {len(results)} lines of play.")
