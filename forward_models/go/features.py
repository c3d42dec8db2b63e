"""Feature types: the built-in planes, or a function of the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from forward_models.go import ladders, planes, rules
from forward_models.go.katago import planes as katago
from forward_models.go.ranks import STRONGEST_AMATEUR
from forward_models.protocol import ForwardModelError
from forward_models.user_code import import_named


@dataclass(frozen=True)
class Position:
    """A Go position, as it is passed to your function with `--feature_type module:function`.

    The arrays have shape [size, size]. Any symmetry of data augmentation has already been applied to them.
    """

    stones: np.ndarray
    """This is 1 for a stone of the player to move, -1 for one of the opponent, and 0 for an empty point."""
    age: np.ndarray
    """This is how many moves ago each stone was played: 1 for the last move, and 0 for an empty point."""
    liberties: np.ndarray
    """This is the number of liberties of each stone's chain, and 0 for an empty point."""
    ko: np.ndarray
    """This is true on the point that simple ko forbids to the player to move."""
    black_to_move: bool
    """This is true if it is Black's turn."""
    rank: int
    """This is the rank of the player to move, from 1 to 9 dan. Kyu ranks count as 1, and professionals as 9."""
    ply: int
    """This is the number of moves played so far, including passes."""


KOMI_UNIT = 7.5  # points
GAP_UNIT, WIDEST_GAP = 4, 12  # stones
KYU_UNIT, WEAKEST_KYU = 10, 30


class Features:
    """Makes the planes of a table of positions. `count` is the number of planes."""

    def __init__(
        self,
        feature_type: str,
        userank: bool,
        size: int,
        with_value: bool = False,
        all_ranks: bool = False,
        with_rank_gap: bool = False,
    ) -> None:
        self._name, self._size, self._with_value, self._all_ranks = feature_type, size, with_value, all_ranks
        self._tables = planes.tables(size)
        self._compact_tables = planes.tables(size, compact=True)
        self._function: Callable[[Position], Any] | None = None
        if feature_type in planes.BOARD_PLANES:
            self._board_planes = planes.BOARD_PLANES[feature_type]
        elif feature_type in katago.TYPES:
            self._board_planes = katago.PLANES + katago.NUMBERS
        elif ":" in feature_type:
            self._function = import_named(feature_type, "--feature_type", "position")
            opening = np.array([[0, rules.BLACK, rules.NEVER]], np.int16)
            self._board_planes = len(self._call(opening, np.array([0, 0, 0, 0, 1])))
        else:
            known = ", ".join([*planes.BOARD_PLANES, *katago.TYPES])
            raise ForwardModelError(f"unknown --feature_type {feature_type!r}: use {known} or module:function")
        self.count = self._board_planes + userank * planes.RANK_PLANES + all_ranks * 2 + with_rank_gap + with_value * 2
        self._userank, self.with_rank_gap = userank, with_rank_gap
        self.needs_terms = with_value or with_rank_gap or feature_type in katago.TYPES
        self.palette = None if self._function else planes.palette(size)

    @classmethod
    def of(cls, opt: Any, size: int) -> Self:
        return cls(opt.feature_type, opt.userank, size, opt.with_value, opt.all_ranks, opt.with_rank_gap)

    def write(
        self, stones: np.ndarray, positions: np.ndarray, komi: np.ndarray, terms: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Returns the values of the last planes, which are constant. Ranks are as `ranks.strength` counts them.

        `komi` is what the value's plane shows, and `terms` has a row of TERMS for each position. An `out` of bytes gets
        indices into `palette`, and only the caller can fill in those last planes.
        """
        strengths, positions, columns = positions[:, planes.RANK], positions.copy(), []
        positions[:, planes.RANK] = strengths.clip(1, STRONGEST_AMATEUR)
        if self._name in katago.TYPES:
            flat = out.reshape(len(out), self.count, -1)
            columns += [*katago.write(stones, positions, terms, self._name, self._tables, flat).T]
            if self._userank:
                columns += [positions[:, planes.RANK] == 1 + plane for plane in range(planes.RANK_PLANES)]
        else:
            self._write_board(stones, positions, out)
        if self._all_ranks:
            columns.append((1 - strengths).clip(0, WEAKEST_KYU) / KYU_UNIT)
            columns.append((strengths - STRONGEST_AMATEUR).clip(0) / STRONGEST_AMATEUR)
        movers = stones[positions[:, [planes.FIRST, planes.SETUP, planes.PLY]].sum(1), rules.COLOUR]
        if self.with_rank_gap:
            columns.append(terms["rank_gap"].clip(-WIDEST_GAP, WIDEST_GAP) * movers * rules.WHITE / GAP_UNIT)
        if self._with_value:
            columns += [movers == rules.BLACK, komi * movers * rules.WHITE / KOMI_UNIT]
        constants = np.array(columns, np.float32).reshape(len(columns), len(out)).T
        if columns and out.dtype != np.uint8:
            out[:, -len(columns) :] = constants[:, :, None, None]
        return constants

    def legal(self, stones: np.ndarray, positions: np.ndarray) -> np.ndarray:
        out = np.empty((len(positions), self._size**2 + 1), bool)
        planes.mark_legal(stones, positions, self._tables, planes.workspace(self._size)[0], out)
        return out

    def _write_board(self, stones: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
        if self._function is None:
            flat = out.reshape(len(out), self.count, -1)
            tables = self._compact_tables if out.dtype == np.uint8 else self._tables
            scratch = planes.workspace(self._size)
            reader = ladders.reader(scratch[0][0]) if self._name == "tactical" else None
            planes.encode(stones, positions, self._board_planes, tables, scratch, reader, flat)
            return
        ranks = np.arange(1, self.count - self._board_planes + 1)[:, None, None]
        for position, target in zip(positions, out, strict=True):
            made = self._call(stones, position)
            if len(made) != self._board_planes:
                raise ForwardModelError(f"{self._name} gave {len(made)} planes after giving {self._board_planes}")
            target[: len(made)], target[len(made) :] = made, ranks == position[planes.RANK]

    def _call(self, stones: np.ndarray, position: np.ndarray) -> np.ndarray:
        assert self._function is not None
        first, setup, ply, symmetry, rank = position.tolist()
        size = self._size
        cells, maps = self._tables.cells, planes.workspace(size)[0]
        ko = planes.lay_out(stones[first:], setup, ply, cells[symmetry], size, maps)
        grid = cells[0, :-1].reshape(size, size)
        board, age, liberties = maps[:3, grid]
        black = bool(stones[first + setup + ply, rules.COLOUR] == rules.BLACK)
        seen = Position(board, age, liberties.clip(0), grid.astype(int) == ko, black, rank, ply)
        made = np.asarray(self._function(seen))
        if made.shape[1:] != (size, size):
            raise ForwardModelError(f"{self._name} must return [planes, {size}, {size}], not {list(made.shape)}")
        return made
