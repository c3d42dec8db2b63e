"""The user's own targets, which follow each sample through its symmetry."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from forward_models.games.symmetries import reordered
from forward_models.protocol import ForwardModelError
from forward_models.records.record import Record

Functions = Mapping[str, Callable[[Record, int], Any]]


class Targets:
    """`board` is the shape of a plane, or None if the game has no board."""

    def __init__(
        self,
        plain: Functions | None,
        by_point: Functions | None,
        by_action: Functions | None,
        board: tuple[int, ...] | None,
        num_actions: int,
    ) -> None:
        self._plain, self._by_point, self._by_action = plain or {}, by_point or {}, by_action or {}
        self._board, self._num_actions = board, num_actions
        self._functions = {**self._plain, **self._by_point, **self._by_action}
        if len(self._functions) < len(self._plain) + len(self._by_point) + len(self._by_action):
            raise ForwardModelError("two targets have the same name")
        for name, function in self._functions.items():
            if not callable(function):
                raise ForwardModelError(f"the target {name!r} must be a function of (record, ply)")
        if self._by_point and board is None:
            raise ForwardModelError("point_targets need a game whose observation is a board")

    def __bool__(self) -> bool:
        return bool(self._functions)

    def refuse(self, taken: Iterable[str]) -> None:
        if clashes := self._functions.keys() & set(taken):
            raise ForwardModelError(f"a batch already has {min(clashes)!r}: give your target another name")

    def read(
        self,
        records: Sequence[Record],
        plies: np.ndarray,
        point_sources: Callable[[], np.ndarray],
        action_sources: Callable[[], np.ndarray],
        are_turned: bool,
    ) -> dict[str, np.ndarray]:
        """The two functions say, for each row and place, from where in the record it comes."""
        found = {name: _stacked(name, function, records, plies) for name, function in self._functions.items()}
        for name in self._plain if are_turned else ():
            self._refuse_unturned(name, found[name].shape[1:])
        for name in self._by_point:
            if not self._is_by_point(shape := found[name].shape[1:]):
                raise ForwardModelError(f"the point target {name!r} has shape {shape}, but the board has {self._board}")
            found[name] = reordered(found[name], point_sources())
        for name in self._by_action:
            if (shape := found[name].shape[1:])[-1:] != (self._num_actions,):
                raise ForwardModelError(
                    f"the action target {name!r} has shape {shape}, but needs a number for each of the "
                    f"{self._num_actions} actions"
                )
            found[name] = reordered(found[name], action_sources())
        return found

    def _is_by_point(self, shape: tuple[int, ...]) -> bool:
        return self._board is not None and (shape[-2:] == self._board or shape[-1:] == (np.prod(self._board),))

    def _refuse_unturned(self, name: str, shape: tuple[int, ...]) -> None:
        by_action = shape[-1:] == (self._num_actions,)
        if by_action or self._is_by_point(shape):
            raise ForwardModelError(
                f"the target {name!r} has a number for each {'action' if by_action else 'point'}, and would not be "
                f"turned with the planes: give it in {'action' if by_action else 'point'}_targets. If its shape is "
                "so by chance, add a last axis of length 1"
            )


def _stacked(name: str, function: Callable[[Record, int], Any], records: Sequence[Record], plies: np.ndarray) -> Any:
    values = [np.array(function(record, ply)) for record, ply in zip(records, plies.tolist(), strict=True)]
    if len(shapes := {value.shape for value in values}) > 1 or any(value.dtype.kind not in "biuf" for value in values):
        raise ForwardModelError(
            f"the target {name!r} must give numbers of one shape, but gave {values[0]!r:.60} and {shapes}"
        )
    stacked = np.stack(values)
    if stacked.dtype.kind == "f" or (stacked.dtype.kind == "b" and stacked.ndim > 1):
        return stacked.astype(np.float32)
    return stacked.astype(np.int64) if stacked.dtype.kind in "iu" else stacked
