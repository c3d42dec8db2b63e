"""The batched forward model over indexed games."""

import sys
from collections.abc import Set
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.shuffle import Rows
from forward_models.go import planes, ranks, results, rules
from forward_models.go.board import Board
from forward_models.go.endings import OWNED, ending
from forward_models.go.features import Features
from forward_models.go.format import GoFormat, board_size
from forward_models.go.terms import TERMS, RecordedTerms, komi_shifts
from forward_models.protocol import ForwardModelError
from forward_models.records import details, samples
from forward_models.records.record import Record
from forward_models.records.targets import Functions, Targets

OPEN_GAMES = 4096


class Settings(samples.Settings, Protocol):
    feature_type: str
    userank: bool
    all_ranks: bool
    with_rank_gap: bool
    vary_komi: bool
    with_value: bool
    with_ownership: bool
    nstep: int
    with_passes: bool


class _Window(NamedTuple):
    games: np.ndarray  # their numbers in the partition
    stones: np.ndarray  # their tables, end to end
    first_stone: np.ndarray
    plies: np.ndarray  # the plies that are samples, end to end
    first_ply: np.ndarray
    ends: np.ndarray  # of their tables
    # Those of older data sets are filled in as needed. Threads that meet write the same values, and the margin last.
    ownership: np.ndarray
    margins: np.ndarray
    territory: list[np.ndarray]
    records: dict[int, Record]


def _starts(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0] + [len(array) for array in arrays[:-1]])


class FMGo(samples.RecordedSamples):
    """Batches of Go positions and their next moves, from a data set that `moyo index` has made.

    A batch has the input planes `s`, the next `--nstep` moves as `a` and as `xy`, and the legal moves `mask`. It also
    has the `mover`, that player's `rank`, the `symmetry`, the move number `ply`, and the game's number as `record` and
    as `sgf_idx`. `--with_value` adds the target `value`, and `--with_ownership` adds `ownership` and `score`.
    With `--vary_komi`, a training sample has `komi_shift` more points for White than its record, in planes and targets.

    `targets`, `point_targets` and `action_targets` are dicts of functions of `(record, ply)`, whose results join the
    batch under their names. The last two have a number for each point or action, and are turned with the planes.
    """

    def __init__(
        self,
        dataset: IndexedDataset,
        partition: str,
        opt: Settings,
        *,
        targets: Functions | None = None,
        point_targets: Functions | None = None,
        action_targets: Functions | None = None,
    ) -> None:
        size = self._size = board_size(dataset)
        super().__init__(dataset, GoFormat(size), partition, opt)
        self._nstep, self._with_passes = opt.nstep, opt.with_passes
        self._features, self._with_value = Features.of(opt, self._size), opt.with_value
        self._with_ownership = opt.with_ownership
        self._varies_komi = opt.vary_komi and opt.with_value and partition == "train"
        self._needs_endings = self._with_ownership or self._varies_komi
        self._targets = Targets(targets, point_targets, action_targets, (size, size), size * size + 1)
        self._targets.refuse([*samples.KEYS, "xy", "sgf_idx", "komi_shift"])
        self._setup = details.column(dataset, "setup", int, np.int16)
        self._opening = details.column(dataset, "opening", int, np.int16, 0)
        self._winner, counts = np.zeros(len(dataset), np.float32), np.zeros(len(dataset), np.int16)
        if opt.with_value:
            self._winner = details.column(dataset, "result", results.winner, np.float32)
        if self._needs_endings:
            self._results = details.column(dataset, "result", sys.intern, object)
        for start in range(0, len(dataset), details.BLOCK):
            stop = start + details.BLOCK
            tables = dataset.column("stones", start, stop)
            self._check(np.concatenate(tables), self._setup[start:stop])
            counts[start:stop] = [len(self._plies(game, stones)) for game, stones in enumerate(tables, start)]
        self._shuffle_samples(counts, opt, OPEN_GAMES, f"with {opt.nstep} next moves")
        self._has_results = not np.isnan(self._winner).all()
        if self._features.needs_terms:  # without the komi, a result says nothing of the position
            self._winner[self._terms.lacks_komi & opt.with_value] = np.nan
        self._teacher: tuple[Features, bool] | None = None  # and whether it has learned the komi by area
        if partition == "train" and np.isnan(self._winner).all() and not self._with_ownership:
            raise ForwardModelError(
                f"--with_value learns from results, but no game of {dataset} has one, with a komi that can be read"
            )

    @cached_property
    def _terms(self) -> RecordedTerms:
        return RecordedTerms(self.dataset, self._setup, self._size, self._ranks)

    def show_to(self, teacher: Settings, replaced: Set[str]) -> None:
        self._teacher = Features.of(teacher, self._size), teacher.with_ownership
        ours = {"value", "ownership", "score"} if self._with_ownership else {"value"}
        if replaced >= ours and type(self) is FMGo:  # a subclass may read them
            self._needs_endings = False
        self._terms  # noqa: B018  before the threads begin

    def _write(
        self, features: Features, by_area: bool, rows: Rows, positions: np.ndarray, shifts: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        games, stones = rows.window.games[rows.group], rows.window.stones
        if not features.needs_terms:
            return features.write(stones, positions, np.zeros(len(games)), np.zeros(len(games), TERMS), out)
        terms = self._terms.rows[games]
        terms["komi"] += shifts
        if not self._features.with_rank_gap:  # a teacher then judges the game as one between equals
            terms["rank_gap"] = 0
        return features.write(stones, positions, self._terms.komi(games, by_area) + shifts, terms, out)

    def _question(self, rows: Rows, positions: np.ndarray, shifts: np.ndarray) -> dict[str, np.ndarray]:
        assert self._teacher is not None
        (features, by_area), unturned = self._teacher, positions.copy()
        unturned[:, planes.SYMMETRY] = 0
        s = np.empty((len(positions), features.count, self._size, self._size), np.float32)
        self._write(features, by_area, rows, unturned, shifts, s)
        sources = rules.symmetries(self._size).argsort(1)[positions[:, planes.SYMMETRY]]
        return samples.Question(s, features.legal(rows.window.stones, unturned), sources).as_entries()

    def _check(self, stones: np.ndarray, setup: np.ndarray) -> None:
        """Kernels do not check their indices."""
        points = stones[:, rules.POINT]
        on_board = points.min(initial=0) >= 0 and points.max(initial=0) <= self._size**2
        if not on_board or setup.min() < 0 or (np.abs(stones[:, rules.COLOUR]) != rules.BLACK).any():
            raise ForwardModelError(f"{self.dataset} is damaged: it has stones that are not on the board")

    def _plies(self, game: int, stones: np.ndarray) -> np.ndarray:
        moves, sides = stones[self._setup[game] :], self._learned[game]
        plies = rules.sample_plies(moves, self._nstep, self._with_passes, self._size)
        plies = plies[plies >= self._opening[game]] if self._opening[game] else plies
        return plies if sides.all() else plies[np.where(moves[plies, rules.COLOUR] == rules.BLACK, *sides)]

    def _load(self, games: np.ndarray) -> _Window:
        tables = self._column_of(games, "stones")
        territory = self._column_of(games, "territory") if self._needs_endings else []
        plies = [self._plies(game, stones) for game, stones in zip(games, tables, strict=True)]
        ends, ownership = np.cumsum([*map(len, tables)]), np.zeros((len(territory), self._size**2), np.float16)
        margins = np.array(self._column_of(games, "margin") if self._needs_endings else [], np.float32)
        if len(known := np.flatnonzero(~np.isnan(margins))):
            ownership[known] = np.stack(self._column_of(games[known], "ownership")).astype(np.float32) / OWNED
        endings = ends, ownership, margins, territory, dict[int, Record]()
        return _Window(games, np.concatenate(tables), _starts(tables), np.concatenate(plies), _starts(plies), *endings)

    def read(self, plan: list[Rows]) -> dict[str, np.ndarray]:
        return self._sample(plan, np.float32)

    def read_compact(self, plan: list[Rows]) -> dict[str, np.ndarray]:
        """A quarter of the bytes, for the way to a GPU: `s` holds indices into `s_palette`.

        Its last planes are constant, and their values are in `s_constants` instead.
        """
        palette = self._features.palette
        return self.read(plan) if palette is None else self._sample(plan, np.uint8) | {"s_palette": palette}

    def _sample(self, plan: list[Rows], dtype: type) -> dict[str, np.ndarray]:
        size = self._size
        ends = np.cumsum([len(rows.row) for rows in plan])
        s = np.empty((ends[-1], self._features.count, size, size), dtype)
        parts = [self._read(rows, s[end - len(rows.row) : end]) for rows, end in zip(plan, ends, strict=True)]
        sample = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return {"s": s, **sample, "xy": np.stack([sample["a"] % size, sample["a"] // size], axis=-1)}

    def _read(self, rows: Rows, out: np.ndarray) -> dict[str, np.ndarray]:
        window: _Window = rows.window
        games, first = window.games[rows.group], window.first_stone[rows.group]
        setup, ply = self._setup[games], window.plies[window.first_ply[rows.group] + rows.row]
        images = rules.symmetries(self._size)
        symmetry = rows.variant % (len(images) if self._augments else 1)
        moves = window.stones[(first + setup + ply)[:, None] + np.arange(self._nstep)]
        sign = moves[:, 0, rules.COLOUR].astype(np.float32)
        sample = self._describe(games, ply, (sign != rules.BLACK).astype(np.int64), symmetry)
        rank = np.nan_to_num(sample["rank"], nan=ranks.strength_or_default("")).astype(np.int64)
        positions = np.stack([first, setup, ply, symmetry, rank], axis=1)
        shifts = np.zeros(len(games), np.float32)
        if self._varies_komi:
            sample["komi_shift"] = shifts = komi_shifts(games, ply, self._size)
        constants = self._write(self._features, self._with_ownership, rows, positions, shifts, out)
        sample["a"] = images[symmetry[:, None], moves[..., rules.POINT]].astype(np.int64)
        sample |= {"mask": self._features.legal(window.stones, positions), "sgf_idx": sample["record"].copy()}
        if out.dtype == np.uint8 and constants.size:
            sample["s_constants"] = constants
        if self._with_value:
            sample["value"] = self._winner[games] * sign
        if self._teacher:
            sample |= self._question(rows, positions, shifts)
        if self._needs_endings:
            sample |= self._endings(rows, sign, images[symmetry, :-1], shifts)
        return sample | self._own_targets(rows, ply, images.argsort(1)[symmetry]) if self._targets else sample

    def _endings(self, rows: Rows, sign: np.ndarray, images: np.ndarray, shifts: np.ndarray) -> dict[str, np.ndarray]:
        """The targets that follow from how the games ended. A recorded result stands unless the shift turns it."""
        window: _Window = rows.window
        for group in set(rows.group[np.isnan(window.margins[rows.group])].tolist()):
            self._work_out_ending(window, group)
        games, margins = window.games[rows.group], window.margins[rows.group]
        shifted = np.where(self._terms.lacks_komi[games], np.nan, margins - shifts)
        winners = np.sign(shifted)
        if self._has_results:
            stands = np.isnan(self._winner[games]) | (winners == np.sign(margins))
            winners = np.where(stands, self._winner[games], winners)
        if not self._with_ownership:
            return {"value": winners * sign}
        turned = np.empty((len(games), self._size**2), np.float32)
        np.put_along_axis(turned, images, window.ownership[rows.group] * sign[:, None], 1)
        return {"value": winners * sign, "ownership": turned, "score": shifted * sign}

    def _own_targets(self, rows: Rows, plies: np.ndarray, sources: np.ndarray) -> dict[str, np.ndarray]:
        window: _Window = rows.window
        for group in set(rows.group.tolist()) - window.records.keys():
            game, stones = int(window.games[group]), window.stones[window.first_stone[group] : window.ends[group]]
            window.records[group] = self._record(game, {"stones": stones, "setup": self._setup[game]})
        records = [window.records[group] for group in rows.group.tolist()]
        return self._targets.read(records, plies, lambda: sources[:, :-1], lambda: sources, True)

    def _work_out_ending(self, window: _Window, group: int) -> None:
        game = int(window.games[group])
        board = Board(self._size, float(self._terms.komi(game, by_area=True)))
        board.stones = window.stones[window.first_stone[group] : window.ends[group]]
        result = "" if self._terms.lacks_komi[game] else self._results[game]
        found = ending(board, result, window.territory[group], game)
        window.ownership[group], window.margins[group] = found
