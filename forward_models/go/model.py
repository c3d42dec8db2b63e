"""The batched forward model over indexed games."""

from typing import NamedTuple, Protocol

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.shuffle import Rows, WindowShuffle
from forward_models.go import results, rules
from forward_models.go.features import Features
from forward_models.protocol import ForwardModelError

OPEN_GAMES = 4096
SCAN_BLOCK = 4096


class Settings(Protocol):
    feature_type: str
    userank: bool
    with_value: bool
    nstep: int
    with_passes: bool
    data_augmentation: bool
    num_forward_models: int | None


class _Window(NamedTuple):
    games: np.ndarray  # their numbers in the partition
    stones: np.ndarray  # their tables, end to end
    first_stone: np.ndarray
    plies: np.ndarray  # the plies that are samples, end to end
    first_ply: np.ndarray


def board_size(dataset: IndexedDataset) -> int:
    size = dataset.attribute("board_size")
    if size is None or not rules.MIN_SIZE <= size <= rules.MAX_SIZE:
        raise ForwardModelError(f"{dataset} does not hold games of Go: make it with `moyo index`")
    return int(size)


def _starts(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0] + [len(array) for array in arrays[:-1]])


class FMGo:
    """Positions and their next moves: `s`, `a`, `xy`, `ply`, `sgf_idx` and `value`. A pass shows each once."""

    def __init__(self, dataset: IndexedDataset, partition: str, opt: Settings) -> None:
        self.dataset, self._size = dataset, board_size(dataset)
        self._nstep, self._with_passes = opt.nstep, opt.with_passes
        self._symmetries = 8 if opt.data_augmentation and partition == "train" else 1
        self._features = Features(opt.feature_type, opt.userank, self._size, opt.with_value)
        self._with_value, (self._komi, self._winner) = opt.with_value, np.zeros((2, len(dataset)), np.float32)
        self._setup, self._black_dan, self._white_dan, counts = np.zeros((4, len(dataset)), np.int16)
        for start in range(0, len(dataset), SCAN_BLOCK):
            stop = start + SCAN_BLOCK
            self._setup[start:stop] = dataset.column("setup", start, stop)
            self._black_dan[start:stop] = dataset.column("black_dan", start, stop)
            self._white_dan[start:stop] = dataset.column("white_dan", start, stop)
            if opt.with_value:
                self._komi[start:stop] = [*map(results.komi, dataset.column("komi", start, stop))]
                self._winner[start:stop] = [*map(results.winner, dataset.column("result", start, stop))]
            tables = dataset.column("stones", start, stop)
            self._check(np.concatenate(tables), self._setup[start:stop])
            counts[start:stop] = [len(self._plies(game, stones)) for game, stones in enumerate(tables, start)]
        if not counts.any():
            raise ForwardModelError(
                f"{dataset} has no positions with {opt.nstep} next moves in its {len(dataset)} games: index more "
                "games, or change --test_fraction"
            )
        if partition == "train" and np.isnan(self._winner).all():
            raise ForwardModelError(f"--with_value learns from results, but no game of {dataset} has one")
        self._shuffle = WindowShuffle(counts, opt.num_forward_models or OPEN_GAMES, self._load)

    def _check(self, stones: np.ndarray, setup: np.ndarray) -> None:
        """Kernels do not check their indices."""
        points = stones[:, rules.POINT]
        on_board = points.min(initial=0) >= 0 and points.max(initial=0) <= self._size**2
        if not on_board or setup.min() < 0 or (np.abs(stones[:, rules.COLOUR]) != rules.BLACK).any():
            raise ForwardModelError(f"{self.dataset} is damaged: it has stones that are not on the board")

    def _plies(self, game: int, stones: np.ndarray) -> np.ndarray:
        return rules.sample_plies(stones[self._setup[game] :], self._nstep, self._with_passes, self._size)

    def _load(self, games: np.ndarray) -> _Window:
        tables = []
        for run in np.split(games, np.flatnonzero(np.diff(games) > 1) + 1):
            tables += self.dataset.column("stones", run[0], run[-1] + 1)
        plies = [self._plies(game, stones) for game, stones in zip(games, tables, strict=True)]
        return _Window(games, np.concatenate(tables), _starts(tables), np.concatenate(plies), _starts(plies))

    def __len__(self) -> int:
        return self._shuffle.total

    def plan(self, seed: int, start: int, count: int) -> list[Rows]:
        return self._shuffle.take(seed, start, count)

    def read(self, plan: list[Rows]) -> dict[str, np.ndarray]:
        return self._sample(plan, np.float32)

    def read_compact(self, plan: list[Rows]) -> dict[str, np.ndarray]:
        """A quarter of the bytes, for the way to a GPU: `s` holds indices into `s_palette`."""
        palette = self._features.palette
        return self.read(plan) if palette is None else self._sample(plan, np.uint8) | {"s_palette": palette}

    def _sample(self, plan: list[Rows], dtype: type) -> dict[str, np.ndarray]:
        size = self._size
        ends = np.cumsum([len(rows.row) for rows in plan])
        s = np.empty((ends[-1], self._features.count, size, size), dtype)
        parts = [self._read(rows, s[end - len(rows.row) : end]) for rows, end in zip(plan, ends, strict=True)]
        a, ply, games, mover = (np.concatenate(column, dtype=np.int64) for column in zip(*parts, strict=True))
        sample = {"s": s, "a": a, "xy": np.stack([a % size, a // size], axis=-1), "ply": ply, "sgf_idx": games}
        return sample | {"value": self._winner[games] * mover.astype(np.float32)} if self._with_value else sample

    def _read(self, rows: Rows, out: np.ndarray) -> tuple[np.ndarray, ...]:
        window: _Window = rows.window
        games, first = window.games[rows.group], window.first_stone[rows.group]
        setup, ply = self._setup[games], window.plies[window.first_ply[rows.group] + rows.row]
        symmetry = rows.variant % self._symmetries
        moves = window.stones[(first + setup + ply)[:, None] + np.arange(self._nstep)]
        mover = moves[:, 0, rules.COLOUR]
        rank = np.where(mover == rules.BLACK, self._black_dan[games], self._white_dan[games])
        self._features.write(
            window.stones, np.stack([first, setup, ply, symmetry, rank], axis=1), self._komi[games], out
        )
        return rules.symmetries(self._size)[symmetry[:, None], moves[..., rules.POINT]], ply, games, mover
