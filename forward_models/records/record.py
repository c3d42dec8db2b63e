"""One recorded game, as the user's code sees it."""

import operator
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from forward_models.data.indexed import IndexedDataset
from forward_models.records.format import RecordFormat, Stored


class Moves(list[Any]):
    """Numbers or names. They and their first part know their record, so that a player does not miss its set-up."""

    record: "Record | None" = None

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        if isinstance(place, slice) and place.indices(len(self))[::2] == (0, 1):
            return self._with(found)
        return found

    def __add__(self, more: Any) -> Any:
        return self._with(super().__add__(more))

    def copy(self) -> "Moves":
        return self[:]

    def _with(self, moves: list[Any]) -> "Moves":
        made = Moves(moves)
        made.record = self.record
        return made

    def __reduce__(self) -> Any:
        return list, (list(self),)


class Record:
    """A recorded game, as `read_games` yields it and as the function of a target gets it."""

    def __init__(self, format: RecordFormat, stored: Stored) -> None:
        self.format, self.stored = format, stored

    @cached_property
    def _actions(self) -> list[int]:
        return self.format.moves(self.stored)

    @property
    def moves(self) -> list[int]:
        """The actions, as numbers. Passes that the file leaves out are among them."""
        return self._own(self._actions)

    @cached_property
    def _names(self) -> list[str]:
        return self.format.names(self.stored)

    @property
    def names(self) -> list[str]:
        """The names of the moves, such as "Q16" or "Nf3"."""
        return self._own(self._names)

    def _own(self, values: list[Any]) -> Moves:
        moves = Moves(values)
        moves.record = self
        return moves

    @cached_property
    def info(self) -> dict[str, Any]:
        """The players, their ranks, the result and the other details. `read_games` adds a PGN file's tags."""
        own = {*self.format.move_keys, *self.format.derived_keys, "tags", "learn_from"}
        details = {key: self.stored[key] for key in self.stored if key not in own}
        plain = {key: value.item() if getattr(value, "ndim", None) == 0 else value for key, value in details.items()}
        return {**self.stored.get("tags", {}), **plain}

    def state(self, ply: int) -> Any:
        """Return the position after `ply` moves. A negative number counts from the end, so -1 is the last position."""
        count = len(self._actions)
        if not -count - 1 <= operator.index(ply) <= count:
            raise IndexError(f"this game has {count} moves, so it has no position {ply}")
        return self.format.state(self.stored, int(ply) % (count + 1))

    def __repr__(self) -> str:
        first, second = (self.stored[side] or "?" for side in self.format.sides)
        return f"<{self.format.game_name}: {first!r} against {second!r}, {len(self._actions)} moves>"


class StoredRow(Mapping[str, Any]):
    """A data set's record, of which only the keys that are asked for are read."""

    def __init__(self, dataset: IndexedDataset, number: int, newer_keys: Stored, known: Stored) -> None:
        self._dataset, self._number, self._newer_keys, self._read = dataset, number, newer_keys, dict(known)

    def __getitem__(self, key: str) -> Any:
        if key not in self._read:
            if key not in self._keys:
                raise KeyError(key)
            self._read[key] = self._dataset.column(key, self._number, self._number + 1, self._newer_keys.get(key))[0]
        return self._read[key]

    @cached_property
    def _keys(self) -> list[str]:
        return list(dict.fromkeys([*self._dataset.keys(), *self._newer_keys]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
