"""Reads the episodes of one table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from forward_models.logs import cells
from forward_models.logs.columns import Category, Columns, listed
from forward_models.logs.table import SORTING, Table
from forward_models.protocol import ForwardModelError

FEW_VALUES = 10  # so many whole numbers are taken for categories
MAX_CATEGORIES = 1000
ActionType = Literal["numbers", "categories"]


@dataclass
class LoggedEpisode:
    """The rows of one episode. Its last observation has a successor only if the task went on."""

    name: str
    line: int
    s: np.ndarray
    a: np.ndarray
    r: np.ndarray
    terminated: bool


class Reader:
    def __init__(self, table: Table, columns: Columns, decimal: cells.Decimal | None) -> None:
        self._table, self.columns, self._is_stated = table, columns, decimal is not None
        self._decimal = decimal or self._shown_decimal()

    def _shown_decimal(self) -> cells.Decimal | None:
        """By the first number that can be read in only one way."""
        table, columns = self._table, self.columns
        names = [name for name in (*columns.observations, *columns.actions, columns.reward) if table.is_text(name)]
        if not names:
            return None
        shown = f"coalesce({', '.join(cells.shown_decimal(table.cell(name)) for name in names)})"
        if found := table.first(f"SELECT {shown} AS mark FROM log WHERE mark IS NOT NULL"):
            return found[0]
        return "point" if table.separator == "," else None

    def _number(self, name: str) -> str:
        cell = self._table.cell(name)
        if self._table.is_text(name):
            return cells.number(cell, self._decimal, self._is_stated)
        return f"TRY_CAST({cell} AS DOUBLE)"

    def _category(self, name: str) -> str:
        """As text, in which equal numbers look the same."""
        text = cells.text(self._table.cell(name))
        is_missing = f"lower({text}) IN ({', '.join(map(cells.literal, cells.MISSING))})"
        return f"CASE WHEN NOT {is_missing} THEN coalesce(CAST({self._number(name)} + 0.0 AS VARCHAR), {text}) END"

    def action_type(self) -> ActionType:
        """Text, or a few whole numbers, are categories."""
        table, kinds = self._table, {}
        for name in self.columns.actions:
            number = self._number(name)
            if table.first(f"SELECT 1 FROM log WHERE {number} != floor({number})"):
                kinds[name] = "numbers"
            elif not table.first(f"SELECT 1 FROM log WHERE {number} IS NOT NULL"):
                kinds[name] = "text"
            else:
                is_few = self._has_about(name, FEW_VALUES) and len(self._distinct(number)) <= FEW_VALUES
                kinds[name] = "few" if is_few else "numbers"
        if {"numbers", "text"} <= set(kinds.values()):
            raise ForwardModelError(
                f"{table.path}: some of the actions {listed(list(kinds))} are numbers and some are text. "
                "Write the text as numbers, or give --action_type categories"
            )
        return "numbers" if "numbers" in kinds.values() else "categories"

    def _has_about(self, name: str, most: int) -> bool:
        """Whether it may have no more values than that. Unlike a list of them, this takes no memory."""
        found = self._table.first(f"SELECT approx_count_distinct({self._category(name)}) FROM log")
        return found is None or found[0] <= 3 * most

    def _distinct(self, expression: str) -> list[Any]:
        query = f"SELECT DISTINCT {expression} AS value FROM log WHERE value IS NOT NULL"
        return [row[0] for rows in self._table.batches(query) for row in rows]

    def find_categories(self, may_mix: bool) -> None:
        """Add those of this table to `columns`. Unless they `may_mix`, text among numbers is a mistake."""
        found = []
        for name, known in zip(self.columns.actions, self.columns.categories or (), strict=True):
            may_fit = self._has_about(name, MAX_CATEGORIES)
            values = [_as_category(text) for text in self._distinct(self._category(name))] if may_fit else []
            if not may_fit or len(values) > MAX_CATEGORIES:
                raise ForwardModelError(f"{self._table.path}: column {name!r} has over {MAX_CATEGORIES} categories")
            is_numeric = any(not isinstance(value, str) for value in known or values)
            if is_numeric and not may_mix and not any(isinstance(value, str) for value in known):
                values = [value for value in values if not isinstance(value, str)]
            found.append(sorted(values, key=lambda value: (isinstance(value, str), value)))
        self.columns = self.columns.joined(replace(self.columns, categories=found))

    def _query(self, numeric: list[str]) -> str:
        table, columns = self._table, self.columns
        # Day 3.0 is day 3.
        parts = [rf"regexp_replace({cells.text(table.cell(name))}, '^(\d+)[.,]0+$', '\1')" for name in columns.episode]
        episode = " || ' ' || ".join(parts) or cells.literal(table.path.stem)
        selected = [f"{episode} AS episode", "line", table.surplus, *map(self._number, numeric)]
        if columns.time:
            moment = f"coalesce({self._number(columns.time)}, {cells.time(table.cell(columns.time))})"
            selected[-1] = f"{moment} AS moment"
        labels = [self._category(name) for name in columns.actions] if columns.categories is not None else []
        order = " ORDER BY episode, moment, line" if columns.time else ""
        return f"SELECT {', '.join([*selected, *labels])} FROM log{order}"

    def _numeric_columns(self) -> list[str]:
        columns = self.columns
        actions = columns.actions if columns.categories is None else []
        return [*columns.observations, *actions, columns.reward, *filter(None, [columns.terminated, columns.time])]

    def _batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each row's episode, and its line, numbers and category indices."""
        table, columns, numeric = self._table, self.columns, self._numeric_columns()
        indices = [{value: place for place, value in enumerate(values)} for values in columns.categories or ()]
        if columns.time:
            table.limit_memory(SORTING)
        for rows in table.batches(self._query(numeric)):
            episodes, lines, surplus, *values = zip(*rows, strict=True)
            if any(surplus):
                raise table.error(lines[surplus.index(True)], None, "it has more cells than the header")
            if None in episodes:
                line = lines[episodes.index(None)]
                name = next(name for name in columns.episode if table.text_at(line, name) is None)
                raise table.error(line, name, "the value is missing")
            labels = [_indices(each, known) for each, known in zip(values[len(numeric) :], indices, strict=True)]
            numbers = np.array([lines, *values[: len(numeric)], *labels], float).T
            if len(bad := np.argwhere(~(np.abs(numbers) <= np.finfo(np.float32).max))):
                row, place = bad[0]
                raise self._no_number(lines[row], [*numeric, *columns.actions][place - 1])
            yield np.array(episodes, object), numbers

    def _no_number(self, line: int, name: str) -> ForwardModelError:
        value = self._table.text_at(line, name)
        cause = cells.why_no_number(value, self._decimal)
        if cause.endswith("finite number"):
            if name == self.columns.time:
                cause = f"{value!r} is neither a number nor a time such as 2026-03-01 14:30"
            elif name in self.columns.observations:
                cause += ". To leave the column out, name the others with --obs_columns"
            elif name in self.columns.actions:
                cause += ". If it is an action of its own, give --action_type categories"
        return self._table.error(line, name, cause)

    def episodes(self) -> Iterator[LoggedEpisode]:
        name, pieces = "", list[np.ndarray]()
        for names, numbers in self._batches():
            starts = np.flatnonzero(names[1:] != names[:-1]) + 1
            for first, piece in zip([0, *starts], np.split(numbers, starts), strict=True):
                if pieces and names[first] != name:
                    yield self._episode(name, np.concatenate(pieces))
                    pieces = []
                name = names[first]
                pieces.append(piece)
        if pieces:
            yield self._episode(name, np.concatenate(pieces))

    def _episode(self, name: str, rows: np.ndarray) -> LoggedEpisode:
        table, columns, numeric = self._table, self.columns, self._numeric_columns()
        lines, rows = rows[:, 0].astype(int), rows[:, 1:]
        width, count = len(columns.observations), len(columns.actions)
        if columns.time and len(same := np.flatnonzero(np.diff(rows[:, len(numeric) - 1]) == 0)):
            cause = f"episode {name!r} has this time in row {lines[same[0]]} too"
            raise table.error(lines[same[0] + 1], columns.time, cause)
        ends = rows[:, numeric.index(columns.terminated)] if columns.terminated else np.zeros(len(rows))
        if len(odd := np.flatnonzero((ends != 0) & (ends != 1))):
            raise table.error(lines[odd[0]], columns.terminated, "it must be 0, 1, true or false")
        if len(early := np.flatnonzero(ends[:-1])):
            raise table.error(lines[early[0]], columns.terminated, f"the task ends here, but episode {name!r} goes on")
        a: Any = rows[:, -count:].astype(np.int64)
        if columns.categories is None:
            a = rows[:, width : width + count].astype(np.float32)
        if columns.has_fixed_range:
            low, high = np.array([columns.low, columns.high], np.float32)
            if len(outside := np.argwhere((a < low) | (a > high))):
                raise table.error(lines[outside[0, 0]], columns.actions[outside[0, 1]], "it is outside --action_range")
        r = rows[:, numeric.index(columns.reward, width)].astype(np.float32)
        return LoggedEpisode(name, lines[0], rows[:, :width].astype(np.float32), a, r, bool(ends[-1]))


def _as_category(text: str) -> Category:
    try:
        number = float(text)
    except ValueError:
        return text
    if not np.isfinite(number) or "_" in text:
        return text
    return int(number) if number.is_integer() else number


def _indices(labels: tuple[str | None, ...], known: dict[Category, int]) -> list[int | None]:
    by_label = {label: None if label is None else known.get(_as_category(label)) for label in set(labels)}
    return [by_label[label] for label in labels]
