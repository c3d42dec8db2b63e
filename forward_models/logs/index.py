"""Builds a train and a test data set from logs, or adds to them."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.indexing import TEST_FRACTION, Seen, kept, locked
from forward_models.data.sources import list_files
from forward_models.data.writer import DatasetWriter
from forward_models.logs.cells import Decimal
from forward_models.logs.columns import Columns, listed
from forward_models.logs.data_sets import ATTRIBUTE, columns_of
from forward_models.logs.reading import ActionType, LoggedEpisode, Reader
from forward_models.logs.table import Table, open_table
from forward_models.protocol import ForwardModelError

SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
TERMINATED, TRUNCATED = "terminated", "truncated"  # Gymnasium's names have one meaning
UNCLEAR_ENDINGS = ("done", "dones", "terminal", "terminals", "timeout", "timeouts", "is_terminal", "is_last")
GOLDEN = (math.sqrt(5) - 1) / 2
WAITING_ROWS = 65_536
FLAGS = {
    "observations": "obs_columns",
    "actions": "action_columns",
    "reward": "reward_column",
    "episode": "episode_column",
    "terminated": "terminated_column",
    "time": "time_column",
}


@dataclass
class Request:
    """What the user has said. `roles` has the fields of `Columns` that were named."""

    roles: dict[str, Any]
    action_type: ActionType | None = None
    action_range: Sequence[float] = ()
    decimal: Decimal | None = None
    encoding: str | None = None
    test_fraction: float | None = None
    replace: bool = False


@dataclass
class Report:
    """The first three describe the data set, and the rest this import."""

    columns: Columns | None = None
    train: int = 0
    test: int = 0
    added: int = 0
    rows: int = 0
    duplicates: int = 0
    terminated: int = 0
    lengths: set[int] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)  # columns


def index_logs(sources: Sequence[str | Path], name: str, folder: Path, request: Request) -> Report:
    """Write `name`_train.h5 and `name`_test.h5. The old files stay as they were until both new ones are complete."""
    named = {Path(source).expanduser() for source in sources}
    files = [path for path in list_files(sources) if path in named or path.suffix.lower() in SUFFIXES]
    report, names = Report(), [f"{name}_train", f"{name}_test"]
    with ExitStack() as stack:
        stack.enter_context(locked(folder, name))
        seen, fraction = stack.enter_context(closing(Seen())), request.test_fraction
        adding = not request.replace and any((folder / f"{each}.h5").exists() for each in names)
        if adding:
            with closing(IndexedDataset(names, folder)) as old:
                report.columns = _kept_columns(old, request)
                fraction = kept(old, "test_fraction", old.attribute("test_fraction"), fraction)
                for start in range(0, len(old), WAITING_ROWS):
                    for digest in old.column("digest", start, start + WAITING_ROWS):
                        seen.add(digest.tobytes())
        fraction = TEST_FRACTION if fraction is None else float(fraction)
        attrs = {"test_fraction": fraction}
        train, test = (stack.enter_context(DatasetWriter(each, folder, attrs, extend=adding)) for each in names)
        waiting: dict[DatasetWriter, list[dict[str, Any]]] = {train: [], test: []}
        number, written = train.count + test.count, 0
        for episode in stack.enter_context(closing(_episodes(files, folder, request, report))):
            record = _record(episode)
            if not seen.add(record["digest"].tobytes()):
                report.duplicates += 1
                continue
            _note(episode, report)
            # This sequence gives each file its share from few episodes on, and falls in with no weekly cycle.
            waiting[test if (number + report.added) * GOLDEN % 1 < fraction else train].append(record)
            if report.rows - written >= WAITING_ROWS:
                _write(waiting)
                written = report.rows
        if report.columns is None or not (report.added or report.duplicates):
            raise ForwardModelError(f"no rows in {', '.join(map(str, files)) or 'any CSV or Parquet file'}")
        _write(waiting)
        for writer in waiting:
            writer.describe({ATTRIBUTE: json.dumps(dataclasses.asdict(report.columns))})
        train.finish_with_test(test)
    report.train, report.test = train.count, test.count
    return report


def _kept_columns(old: IndexedDataset, request: Request) -> Columns:
    if (columns := columns_of(old)) is None:
        raise ForwardModelError(f"{old} do not hold a log: choose another --datasource, or pass --replace")
    for role, given in request.roles.items():
        kept(old, FLAGS[role], getattr(columns, role) or "unset", given)
    kept(old, "action_type", "numbers" if columns.categories is None else "categories", request.action_type)
    if request.action_range:
        asked = _with_range(columns, request.action_range)
        kept(old, "action_range", (columns.low, columns.high), (asked.low, asked.high))
    return columns


def _with_range(columns: Columns, bounds: Sequence[float]) -> Columns:
    count = len(columns.actions)
    if len(bounds) not in (2, 2 * count) or any(np.diff(np.reshape(bounds, (-1, 2))) <= 0):
        raise ForwardModelError("--action_range takes LOW HIGH, for all action columns or for each in turn")
    low, high = np.broadcast_to(np.reshape(bounds, (-1, 2)), (count, 2)).T.tolist()
    return replace(columns, low=low, high=high, has_fixed_range=True)


def _episodes(
    files: list[Path], scratch: Path, request: Request, report: Report
) -> Generator[LoggedEpisode, None, None]:
    for path in files:
        roles = request.roles if report.columns is None else vars(report.columns)
        if not (roles.get("actions") and roles.get("reward")):
            raise ForwardModelError("a log needs --action_columns and --reward_column")
        with open_table(path, [*roles["actions"], roles["reward"]], request.encoding, scratch) as table:
            if not table.first("FROM log"):
                continue
            reader = _reader(table, request, report)
            with closing(Seen()) as names:
                for episode in reader.episodes():
                    if not names.add(episode.name.encode()):
                        raise table.error(
                            episode.line,
                            reader.columns.episode[0],
                            f"episode {episode.name!r} comes a second time. If it is the same one, --time_column puts "
                            "its rows in order; if not, add the column that tells them apart to --episode_column",
                        )
                    yield episode


def _reader(table: Table, request: Request, report: Report) -> Reader:
    reader = Reader(table, report.columns or _first_columns(table, request.roles, report), request.decimal)
    if report.columns is None:
        if request.action_range and request.action_type == "categories":
            raise ForwardModelError("--action_range is for numbers, not for --action_type categories")
        if request.action_range:
            reader.columns = _with_range(reader.columns, request.action_range)
        elif (request.action_type or reader.action_type()) == "categories":
            reader.columns = replace(reader.columns, categories=[[] for _ in reader.columns.actions])
    if reader.columns.categories is not None:
        reader.find_categories(may_mix=request.action_type == "categories")
    report.columns = reader.columns
    return reader


def _first_columns(table: Table, named: dict[str, Any], report: Report) -> Columns:
    roles = {"episode": [], "observations": [], **named}
    taken = [name for value in roles.values() for name in ([value] if isinstance(value, str) else value)]
    if TERMINATED in table.names and TERMINATED not in taken and "terminated" not in roles:
        taken.append(roles.setdefault("terminated", TERMINATED))
    # The time and the episode may be observed too, but nothing that follows the action.
    outcomes = [*roles["actions"], roles["reward"], *filter(None, [roles.get("terminated")])]
    if twice := [name for name in outcomes if taken.count(name) > 1]:
        raise ForwardModelError(f"column {twice[0]!r} is named for two purposes")
    if not roles["observations"]:
        others = [name for name in table.names if name not in taken]
        report.left_out = [
            name for name in others if name in ("", TRUNCATED) or name.startswith(("__index", "Unnamed:"))
        ]
        roles["observations"] = [name for name in others if name not in report.left_out]
        if unclear := [name for name in roles["observations"] if name.lower() in UNCLEAR_ENDINGS]:
            raise ForwardModelError(
                f"{table.path}: column {unclear[0]!r} seems to mark the ends of episodes. If it says that the task "
                "has ended, name it with --terminated_column. Otherwise name the observations with --obs_columns"
            )
    if not roles["observations"]:
        raise ForwardModelError(f"{table.path} has no column left for the observations, only {listed(table.names)}")
    return Columns(**roles)


def _record(episode: LoggedEpisode) -> dict[str, Any]:
    arrays = {"s": episode.s, "a": episode.a, "r": episode.r}
    content = b"".join([episode.name.encode(), *(array.tobytes() for array in arrays.values())])
    digest = np.frombuffer(hashlib.blake2b(content, digest_size=16).digest(), np.uint8)
    return {"episode": episode.name, **arrays, "terminated": episode.terminated, "digest": digest}


def _note(episode: LoggedEpisode, report: Report) -> None:
    report.added += 1
    report.rows += len(episode.r)
    report.terminated += episode.terminated
    report.lengths.add(len(episode.r))
    if (columns := report.columns) is not None and columns.categories is None:
        its = replace(columns, low=episode.a.min(0).tolist(), high=episode.a.max(0).tolist())
        report.columns = columns if columns.has_fixed_range else columns.joined(its)


def _write(waiting: dict[DatasetWriter, list[dict[str, Any]]]) -> None:
    for writer, records in waiting.items():
        if records:
            writer.extend({key: [record[key] for record in records] for key in records[0]})
            records.clear()
