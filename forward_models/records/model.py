"""The batched forward model over the indexed records of any game that has lists of moves."""

import threading
from collections.abc import Set
from typing import Any, Protocol

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.shuffle import Rows
from forward_models.games.base import NOBODY, BatchedGame, Positions
from forward_models.games.make import as_game
from forward_models.games.symmetries import reordered
from forward_models.protocol import ForwardModelError
from forward_models.records import details, samples
from forward_models.records.data_sets import game_of, trusted_game
from forward_models.records.move_lists import MoveLists
from forward_models.records.record import Record
from forward_models.records.targets import Functions, Targets

OPEN_GAMES = 16_384
STRIDE = 8  # every so manyth state of an open game is kept, and the others are reached from those
LONGEST_EPOCH = 256_000  # samples, by default
_PLAYING = threading.Lock()  # a game may have scratch space, and both partitions may have the same one


class Settings(samples.Settings, Protocol):
    game: str | None
    userank: bool
    flat_cells: bool
    init_from: str | None


class _Window:
    """The open games. Each is replayed when its first position is needed."""

    def __init__(
        self, games: np.ndarray, moves: list[np.ndarray], plies: list[np.ndarray], starts: list[str], like: np.ndarray
    ) -> None:
        self.games, self.starts, self.lengths = games, starts, np.array([len(each) for each in moves])
        self.moves, self.first_move = np.concatenate(moves), np.cumsum(self.lengths) - self.lengths
        self.plies, self.first_ply = np.concatenate(plies), np.cumsum([0, *map(len, plies[:-1])])
        frames = -(-self.lengths // STRIDE)
        self.frames = np.empty((frames.sum(), *like.shape[1:]), like.dtype)
        self.first_frame, self.is_replayed = np.cumsum(frames) - frames, np.zeros(len(games), bool)
        self.records: dict[int, Record] = {}


class FMGames(samples.RecordedSamples):
    """Batches of positions and their next moves, from a data set that `moyo index --game` has made.

    A batch has the observation `s`, the move `a`, the legal moves `mask` and the mover's result `value`. It also has
    the `mover`, that player's `rank`, the `symmetry`, the move number `ply` and the game's number `record`.

    `game` is the data set's by default, but your own must be named, here or by `--game`. `targets`, `point_targets`
    and `action_targets` are dicts of functions of `(record, ply)`, whose results join the batch under their names.
    The last two have a number for each point or action, and are turned with the planes.
    """

    longest_epoch = LONGEST_EPOCH

    def __init__(
        self,
        dataset: IndexedDataset,
        partition: str,
        opt: Settings,
        game: Any = None,
        *,
        targets: Functions | None = None,
        point_targets: Functions | None = None,
        action_targets: Functions | None = None,
    ) -> None:
        if game_of(dataset) is None or dataset.attribute("sides") is None:
            raise ForwardModelError(f"{dataset} has no lists of moves: use FMGo for Go, or see `moyo index --game`")
        self._named_game = trusted_game(dataset, opt.game) if game is None else game
        self.game: BatchedGame = as_game(self._named_game, opt.flat_cells)
        self._teacher: tuple[BatchedGame, bool] | None = None  # the game as it sees it, and whether with the ranks
        self.format: MoveLists = MoveLists.of(dataset, self.game)
        self.format.require_fit(dataset)
        super().__init__(dataset, self.format, partition, opt)
        self._shows_ranks = opt.userank and self.game.takes_ranks
        self._augments &= self.game.augments
        shape = self.game.observation_shape
        board = shape[-2:] if len(shape) > 1 else None
        self._targets = Targets(targets, point_targets, action_targets, board, self.game.num_actions)
        self._targets.refuse(samples.KEYS)
        self._outcomes = details.column(dataset, "outcome", float, np.float32)
        # A new value head that nothing trains would mislead a search. One that says 0 leaves it to the policy.
        self._values_are_even = partition == "train" and not opt.init_from and np.isnan(self._outcomes).all()
        counts = np.zeros(len(dataset), np.int32)
        for start in range(0, len(dataset), details.BLOCK):
            movers = dataset.column("movers", start, start + details.BLOCK)
            counts[start : start + len(movers)] = [len(self._plies(*each)) for each in enumerate(movers, start)]
        self._shuffle_samples(counts, opt, OPEN_GAMES)
        self._check_a_game(int(counts.argmax()))

    def show_to(self, teacher: Settings, replaced: Set[str]) -> None:
        self._teacher = as_game(self._named_game, teacher.flat_cells), teacher.userank

    def _check_a_game(self, number: int) -> None:
        moves, start = (self.dataset.column(key, number, number + 1)[0] for key in ("moves", "start"))
        try:
            with _PLAYING:
                self.game.after(moves.tolist(), self.format.start_of(start))
        except ForwardModelError as error:
            raise self._misfit(number, str(error)) from None

    def _misfit(self, number: int, cause: str) -> ForwardModelError:
        return ForwardModelError(
            f"record {number} of {self.dataset} does not replay: {cause}. If the game's rules or the numbers of its "
            "actions have changed, index the records again"
        )

    def _plies(self, game: int, movers: np.ndarray) -> np.ndarray:
        first, second = self._learned[game]
        return np.flatnonzero(movers != NOBODY if first and second else movers == (0 if first else 1 if second else 2))

    def _load(self, games: np.ndarray) -> _Window:
        moves, movers, starts = (self._column_of(games, key) for key in ("moves", "movers", "start"))
        plies = [self._plies(game, each).astype(np.int32) for game, each in zip(games, movers, strict=True)]
        with _PLAYING:
            window = _Window(games, moves, plies, starts, self.game.initial(1))
        if window.moves.min() < 0 or window.moves.max() >= self.game.num_actions:  # kernels do not check
            raise ForwardModelError(f"{self.dataset} is damaged: it has moves that {self.game.name} lacks")
        return window

    def _replay(self, window: _Window, groups: np.ndarray) -> None:
        states = np.concatenate([self.format.start_of(window.starts[group]) for group in groups.tolist()])
        window.is_replayed[groups] = True
        last_frames = (window.lengths[groups] - 1) // STRIDE * STRIDE
        for ply in range(last_frames.max() + 1):
            if ply % STRIDE == 0:
                window.frames[window.first_frame[groups] + ply // STRIDE] = states
                going_on = last_frames > ply
                groups, states, last_frames = groups[going_on], states[going_on], last_frames[going_on]
            if len(groups):
                states = self.game.step(states, window.moves[window.first_move[groups] + ply])

    def _states(self, window: _Window, groups: np.ndarray, plies: np.ndarray) -> np.ndarray:
        if len(new := np.unique(groups[~window.is_replayed[groups]])):
            self._replay(window, new)
        states = window.frames[window.first_frame[groups] + plies // STRIDE]
        first = window.first_move[groups] + plies // STRIDE * STRIDE
        for ahead in range(int((plies % STRIDE).max())):
            rows = np.flatnonzero(plies % STRIDE > ahead)
            states[rows] = self.game.step(states[rows], window.moves[first[rows] + ahead])
        return states

    def read(self, plan: list[Rows]) -> dict[str, np.ndarray]:
        with _PLAYING:
            parts = [self._read(rows) for rows in plan]
        return parts[0] if len(parts) == 1 else {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def _read(self, rows: Rows) -> dict[str, np.ndarray]:
        game, window = self.game, rows.window
        games, plies = window.games[rows.group], window.plies[window.first_ply[rows.group] + rows.row]
        played = window.moves[window.first_move[rows.group] + plies].astype(np.int64)
        unranked = self._states(window, rows.group, plies)
        states = game.with_ranks(unranked, self._ranks[games]) if self._shows_ranks else unranked
        seen = game.look(states)
        for row in np.flatnonzero(~seen.legal[np.arange(len(played)), played])[:1]:
            raise self._misfit(games[row], f"move {plies[row] + 1} is not legal in {game.name}")
        order = np.broadcast_to(np.arange(game.num_actions, dtype=np.float32), seen.legal.shape)
        obs, turned, symmetry = seen.obs, {"policy": order}, np.zeros(len(played), np.int64)
        if self._augments:
            obs, turned, symmetry = game.augment(game.store(states, seen.obs), turned, (rows.variant + 0.5) / 256)
        sample = {"s": obs, "a": played, "mask": seen.legal}
        if symmetry.any():
            sources = turned["policy"].astype(np.int64)
            sample |= {"a": (sources == played[:, None]).argmax(1), "mask": reordered(seen.legal, sources)}
        sample["value"] = self._outcomes[games] * (1 - 2 * seen.mover).astype(np.float32)
        if self._values_are_even:
            sample["value"][:] = 0
        sample |= self._describe(games, plies, seen.mover, symmetry)
        if self._teacher:
            its_game, sees_ranks = self._teacher
            shown = its_game.look(its_game.with_ranks(unranked, self._ranks[games]) if sees_ranks else unranked)
            sample |= samples.Question(shown.obs, seen.legal, turned["policy"].astype(np.int64)).as_entries()
        if self._targets:
            sample |= self._own_targets(rows, plies, seen, symmetry, turned["policy"])
        return sample

    def _own_targets(
        self, rows: Rows, plies: np.ndarray, seen: Positions, symmetry: np.ndarray, sources: np.ndarray
    ) -> dict[str, np.ndarray]:
        window: _Window = rows.window
        for group in set(rows.group.tolist()) - window.records.keys():
            moves = window.moves[window.first_move[group] :][: window.lengths[group]]
            known = {"moves": moves, "start": window.starts[group]}
            window.records[group] = self._record(int(window.games[group]), known)
        return self._targets.read(
            [window.records[group] for group in rows.group.tolist()],
            plies,
            lambda: self.game.point_sources(seen, symmetry),
            lambda: sources.astype(np.int64),
            self.game.augments,
        )
