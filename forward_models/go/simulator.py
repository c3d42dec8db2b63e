"""Go as a batched simulator: the learner has one colour in each game, and the simulator plays the other."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from forward_models.envs.base import Environments, Step
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from forward_models.go.rules import POINT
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
    all_ranks: bool
    with_rank_gap: bool
    with_value: bool
    num_forward_models: int


class GoSimulator(Environments):
    """A vectorized environment of `count` games of Go against `opponent`, by default `--num_forward_models` games.

    The reward is 1 for a win and -1 for a loss. Games use positional superko, and area scoring in which every stone
    counts as alive. The action masks also forbid filling one's own eyes.

    `opponent(s, numbers)` gets NumPy input planes and a fixed random number for each game, and returns logits of
    shape [games, size² + 1]. The first `--opening_moves` moves of both sides are sampled from those logits. After
    that, the opponent's moves are sampled at the temperature `--T`, or are greedy if `partition` is "test".
    """

    has_time_limit, render_fps, renders_itself = True, 0, False

    def __init__(self, opponent: Opponent, partition: str, opt: Settings, count: int | None = None) -> None:
        self._opponent, self._greedy, self._opt = opponent, partition == "test", opt
        self.name, self.count = "Go", count or opt.num_forward_models
        self._game = GoGame(Features.of(opt, opt.board_size), opt.board_size, opt.komi)
        self.observation_space, self.action_space = self._game.observation_space, self._game.action_space

    @property
    def _learners(self) -> np.ndarray:
        """0 for Black. A game's seed decides this, the opponent and its draws."""
        return np.array([seed % 2 for seed in self._seeds])

    def _play(self, rows: np.ndarray, actions: np.ndarray) -> None:
        self._states[rows] = self._game.step(self._states[rows], actions)
        self._plies[rows] += 1

    def _opponent_moves(self, rows: np.ndarray) -> None:
        """In those of these games that have not ended."""
        seen = self._game.look(self._states[rows])
        rows, s, masks = (part[seen.ongoing] for part in (rows, seen.obs, seen.legal))
        if not len(rows):
            return
        actions = []
        numbers = np.array([self._seeds[row] // 2 for row in rows])
        for row, logits, mask in zip(rows, self._opponent(s, numbers), masks, strict=True):
            ply, temperature = int(self._plies[row]), 0 if self._greedy else self._opt.T
            if ply < self._opt.opening_moves:
                mask[-1], temperature = not mask[:-1].any(), 1
            if temperature:
                logits = logits + np.random.default_rng([self._seeds[row], ply]).gumbel(0, temperature, len(logits))
            actions.append(np.where(mask, logits, -np.inf).argmax())
        self._play(rows, np.array(actions))

    def _begin(self, rows: np.ndarray) -> None:
        self._states[rows], self._plies[rows] = self._game.initial(len(rows)), 0
        for _ in range(self._opt.opening_moves):
            self._opponent_moves(rows)
        self._opponent_moves(rows[self._plies[rows] % 2 != self._learners[rows]])

    def _see(self, rows: np.ndarray) -> np.ndarray:
        """Bring `obs` and `mask` up to date, as new arrays, and return the results."""
        assert self.mask is not None
        seen, self.obs, self.mask = self._game.look(self._states[rows]), self.obs.copy(), self.mask.copy()
        self.obs[rows], self.mask[rows] = seen.obs, seen.legal
        return seen.result

    def reset(self, seeds: Sequence[int]) -> None:
        self._seeds, self._states, self._plies = list(seeds), self._game.initial(len(seeds)), np.zeros(len(seeds), int)
        self._begin(np.arange(len(seeds)))
        self.obs, self.mask = self._game.look(self._states)[:2]

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        valid = np.ones(self.count, bool) if active is None else active.copy()
        self._play(rows := np.flatnonzero(valid), actions[valid])
        self._opponent_moves(rows)
        results = np.full(self.count, np.nan)
        results[rows] = self._see(rows)
        over, s_next, mask_next = ~np.isnan(results), self.obs, self.mask
        r = np.where(over, results * (1 - 2 * self._learners), 0)
        if active is None and len(ended := np.flatnonzero(over)):
            for row in ended:
                self._seeds[row] = derive_seed(self._seeds[row])
            self._begin(ended)
            self._see(ended)
        infos = [
            {"win_percent": 50 * (reward + 1)} if end else {} for reward, end in zip(r.tolist(), over, strict=True)
        ]
        return Step(valid, r, over, np.zeros_like(over), s_next, mask_next, infos, {})

    def state_dict(self) -> Any:
        return [
            (seed, self._game.board_of(state).stones) for seed, state in zip(self._seeds, self._states, strict=True)
        ]

    def restore(self, saved: Any) -> bool:
        self._seeds, self._plies = [seed for seed, _ in saved], np.array([len(stones) for _, stones in saved])
        self._states = self._game.replay([stones[:, POINT].tolist() for _, stones in saved])
        self.obs, self.mask = self._game.look(self._states)[:2]
        return True

    def render(self) -> Any:
        return None

    def close(self) -> None:
        pass
