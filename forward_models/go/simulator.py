"""Go as a batched simulator: the learner has one colour in each game, and the simulator plays the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from forward_models.envs.base import Environments, Step
from forward_models.go import referee
from forward_models.go.board import Board, encode
from forward_models.go.features import Features
from forward_models.go.ranks import STRONGEST_AMATEUR
from forward_models.go.rules import BLACK, WHITE
from forward_models.seeds import derive_seed

# From planes, and for each game a number by which to pick who plays it, to logits [games, size² + 1].
Opponent = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Settings(Protocol):
    board_size: int
    komi: float
    opening_moves: int
    T: float
    feature_type: str
    userank: bool
    with_value: bool
    num_forward_models: int


@dataclass
class _Game:
    seed: int  # decides the learner's colour, the opponent and its draws
    board: Board

    @property
    def learner(self) -> int:
        return WHITE if self.seed % 2 else BLACK


class GoSimulator(Environments):
    """Area scoring with every stone alive, and positional superko. The reward is 1 for a win and -1 for a loss.

    The masks also bar filling one's own eyes. `opponent` draws the first `opening_moves` moves of both sides, and its
    own after that at temperature `T`, or in a test pass greedily.
    """

    has_time_limit, render_fps, renders_itself = True, 0, False

    def __init__(self, opponent: Opponent, partition: str, opt: Settings, count: int | None = None) -> None:
        self._opponent, self._greedy, self._opt = opponent, partition == "test", opt
        self.name, self.count = "Go", count or opt.num_forward_models
        size = opt.board_size
        self._features = Features(opt.feature_type, opt.userank, size, opt.with_value)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._features.count, size, size))
        self.action_space = spaces.Discrete(size * size + 1)

    def _see(self, games: Sequence[_Game]) -> tuple[np.ndarray, np.ndarray]:
        boards = [game.board for game in games]
        s = encode(self._features, boards, [board.mover for board in boards], STRONGEST_AMATEUR)
        return s, np.array([board.verdicts(board.mover) > referee.OWN_EYE for board in boards])

    def _opponent_moves(self, games: Sequence[_Game]) -> None:
        if not games:
            return
        s, masks = self._see(games)
        for game, logits, mask in zip(
            games, self._opponent(s, np.array([game.seed // 2 for game in games])), masks, strict=True
        ):
            ply = len(game.board.moves)
            temperature = 0 if self._greedy else self._opt.T
            if ply < self._opt.opening_moves:
                mask[-1], temperature = not mask[:-1].any(), 1
            if temperature:
                logits = logits + np.random.default_rng([game.seed, ply]).gumbel(0, temperature, len(logits))
            game.board.play(int(np.where(mask, logits, -np.inf).argmax()), game.board.mover)

    def _begin(self, seeds: Sequence[int]) -> list[_Game]:
        opt = self._opt
        games = [_Game(seed, Board(opt.board_size, opt.komi)) for seed in seeds]
        for _ in range(opt.opening_moves):
            self._opponent_moves(games)
        self._opponent_moves([game for game in games if game.board.mover != game.learner])
        return games

    def reset(self, seeds: Sequence[int]) -> None:
        self._games = self._begin(seeds)
        self.obs, self.mask = self._see(self._games)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        valid = np.ones(self.count, bool) if active is None else active.copy()
        playing = [self._games[row] for row in np.flatnonzero(valid)]
        for game, action in zip(playing, actions[valid].tolist(), strict=True):
            game.board.play(action, game.learner)
        self._opponent_moves([game for game in playing if not game.board.is_over])
        over, r = np.zeros(self.count, bool), np.zeros(self.count)
        over[valid] = [game.board.is_over for game in playing]
        r[over] = [np.sign(game.board.margin()) * game.learner for game in playing if game.board.is_over]
        assert self.mask is not None
        s_next, mask_next = self.obs.copy(), self.mask.copy()
        s_next[valid], mask_next[valid] = self._see(playing)
        self.obs, self.mask = s_next, mask_next
        if active is None and over.any():
            self._restart(np.flatnonzero(over))
        infos = [
            {"win_percent": 50 * (reward + 1)} if ended else {} for reward, ended in zip(r.tolist(), over, strict=True)
        ]
        return Step(valid, r, over, np.zeros_like(over), s_next, mask_next, infos, {})

    def _restart(self, rows: np.ndarray) -> None:
        games = self._begin([derive_seed(self._games[row].seed) for row in rows])
        for row, game in zip(rows, games, strict=True):
            self._games[row] = game
        assert self.mask is not None
        self.obs, self.mask = self.obs.copy(), self.mask.copy()
        self.obs[rows], self.mask[rows] = self._see(games)

    def state_dict(self) -> Any:
        return [(game.seed, game.board.stones) for game in self._games]

    def restore(self, saved: Any) -> bool:
        self._games = [_Game(seed, Board(self._opt.board_size, self._opt.komi)) for seed, _ in saved]
        for game, (_, stones) in zip(self._games, saved, strict=True):
            game.board.stones = stones
        self.obs, self.mask = self._see(self._games)
        return True

    def render(self) -> Any:
        return None

    def close(self) -> None:
        pass
