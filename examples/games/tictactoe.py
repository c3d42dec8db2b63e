"""Another game, from records to a player: tic-tac-toe is learned from stored games, and then by playing it.

python examples/games/tictactoe.py
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

import framework as rl
from forward_models import IndexedDataset

LINES = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])


def play(board: np.ndarray, cell: int) -> np.ndarray:
    """A board has 1 for the side to move and -1 for the other, so each move turns it round."""
    return -(board + (np.arange(9) == cell))


def is_lost(board: np.ndarray) -> bool:
    return bool((board[LINES].sum(1) == -3).any())


def is_over(board: np.ndarray) -> bool:
    return is_lost(board) or bool(board.all())


def amateur(board: np.ndarray, random: np.random.Generator) -> int:
    """Completes a line or blocks one, and otherwise plays anywhere."""
    free = random.permutation(np.flatnonzero(board == 0))
    return next((cell for side in (board, -board) for cell in free if is_lost(play(side, cell))), free[0])


def amateur_game(random: np.random.Generator) -> dict[str, Any]:
    board, moves = np.zeros(9), []
    while not is_over(board):
        moves.append(amateur(board, random))
        board = play(board, moves[-1])
    return {"moves": np.array(moves)}


class Board:
    def get_curr_state_rep(self) -> np.ndarray:
        return np.concatenate([self.board == 1, self.board == -1], dtype=np.float32)


class Replay(Board):
    """A forward model over records: it is given no action, and returns the one that was played."""

    def __init__(self, games: IndexedDataset) -> None:
        self.games = games

    def reset(self, seed: int) -> None:
        self.board, self.moves = np.zeros(9), list(self.games[seed % len(self.games)]["moves"])

    def forward(self, action: None) -> dict[str, Any]:
        self.board = play(self.board, move := self.moves.pop(0))
        return {"a": move, "terminated": not self.moves}


class Simulator(Board):
    """The same game against the amateur, with legal moves and a reward."""

    observation_space, action_space = spaces.Box(0, 1, (18,)), spaces.Discrete(9)

    def reset(self, seed: int) -> None:
        self.board, self.random = np.zeros(9), np.random.default_rng(seed)
        if seed % 2:
            self.board = play(self.board, amateur(self.board, self.random))

    def get_actions(self) -> np.ndarray:
        return np.flatnonzero(self.board == 0)

    def forward(self, action: int) -> dict[str, Any]:
        self.board = play(self.board, action)
        if is_over(self.board):
            return {"r": float(is_lost(self.board)), "terminated": True}
        self.board = play(self.board, amateur(self.board, self.random))
        return {"r": -float(is_lost(self.board)), "terminated": is_over(self.board)}


def network(*last: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(18, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), *last)


random = np.random.default_rng(0)
for partition, count in (("train", 2000), ("test", 200)):
    IndexedDataset.write(f"tictactoe_{partition}", (amateur_game(random) for _ in range(count)), path="dataset")

opt = rl.parse_options(epoch_size=20_000, epoch_size_test=1000, maxepoch=3, nthread=0)
student = rl.Agent(rl.Bundle({"policy": network(nn.Linear(128, 9))}, nn.CrossEntropyLoss()), opt)
records = {
    "forward_model_init": lambda partition: IndexedDataset([f"tictactoe_{partition}"], "dataset"),
    "forward_model_generator": lambda games, partition: Replay(games),
}
pretrained = rl.run_rl(student, records, opt).saved_filename

opt = rl.parse_options(optim="ppo", init_from=pretrained, total_steps=60_000, episodes=200, normalize_obs=False)
models = {"policy": network(nn.Linear(128, 9)), "value": network(nn.Linear(128, 1), nn.Flatten(0))}
player = rl.make_agent(Simulator(), opt, bundle=rl.Bundle(models))
state = rl.run_rl(player, {"forward_model_generator": lambda context, partition: Simulator()}, opt)
print(f"Wins less losses against the amateur: {state.test_errs['return']:.0%} of the games")
