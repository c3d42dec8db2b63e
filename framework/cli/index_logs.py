"""`moyo index` on a controller's logs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from framework.config.flags import flag, flags_of, settings_of
from framework.errors import UsageError, require_extra, writing
from framework.io import shell
from framework.io.terminal import printable

if TYPE_CHECKING:
    from forward_models.logs.index import Report

SHARED_FLAGS = ("datasource", "dataset_dir", "replace", "test_fraction", "encoding", "progress", "json")


@dataclass
class LogOptions:
    """The columns of a log, which a data set remembers."""

    action_columns: tuple[str, ...] = flag((), "what the controller did (required)")
    reward_column: str | None = flag(None, "what that action earned (required)")
    episode_column: tuple[str, ...] = flag((), "what names an episode; by default each file is one")
    obs_columns: tuple[str, ...] = flag((), "what the controller saw before it acted; by default all other columns")
    terminated_column: str | None = flag(
        None, "true where the task ended, and the log does not merely stop; by default one named terminated"
    )
    time_column: str | None = flag(None, "put each episode's rows in the order of this number or ISO time")
    action_type: Literal["numbers", "categories"] | None = flag(
        None, "by default, text and up to ten whole numbers are categories"
    )
    action_range: tuple[float, ...] = flag((), "LOW HIGH of the actions, for all or for each; by default the log's")
    decimal: Literal["point", "comma"] | None = flag(None, "the decimal mark, where the numbers leave it open")


def is_meant(sources: list[str], given: dict[str, Any], folder: Path) -> bool:
    from forward_models import IndexedDataset
    from forward_models.logs.data_sets import columns_of
    from forward_models.logs.index import SUFFIXES

    if given.keys() & flags_of([LogOptions]).keys() or all(each.lower().endswith(SUFFIXES) for each in sources):
        return True
    name = f"{given['datasource']}_train"
    if given.get("replace") or not (folder / f"{name}.h5").exists():
        return False
    with closing(IndexedDataset([name], folder)) as old:
        return columns_of(old) is not None


def run(sources: list[str], given: dict[str, Any], folder: Path) -> dict[str, Any]:
    from forward_models.logs.index import FLAGS, Request, index_logs

    if others := sorted(given.keys() - flags_of([LogOptions]).keys() - set(SHARED_FLAGS)):
        raise UsageError(f"--{others[0]} is for games, not for a log")
    require_extra("logs", "a CSV or Parquet log", "duckdb")
    log, name = settings_of(LogOptions, given), given["datasource"]
    named = {role: getattr(log, flag) for role, flag in FLAGS.items() if getattr(log, flag)}
    roles = {role: value if isinstance(value, str) else list(value) for role, value in named.items()}
    shared = {key: given[key] for key in ("encoding", "test_fraction", "replace") if key in given}
    request = Request(roles, log.action_type, log.action_range, log.decimal, **shared)
    with writing(f"the data set in {folder}", "any earlier one is unchanged"):
        report = index_logs(sources, name, folder, request)
    print(f"Added {report.added:,} episodes with {report.rows:,} rows, and left out {report.duplicates:,} duplicates.")
    for line in _assumptions(report):
        print(f"  {printable(line)}")
    print(f"{folder / name}_train.h5 has {report.train:,} episodes and {folder / name}_test.h5 {report.test:,}.")
    if report.train and report.test:
        place = ["--dataset_dir", str(folder)] if "dataset_dir" in given else []
        print(f"Next, try: {shell.join(['moyo', 'train', '--datasource', name, *place])}")
    else:
        print("Training needs episodes in both files: give --episode_column, index more, or change --test_fraction.")
    counts = {key: getattr(report, key) for key in ("train", "test", "added", "rows", "duplicates", "terminated")}
    return {"episodes": report.train + report.test, **counts, "columns": vars(report.columns)}


def _assumptions(report: "Report") -> list[str]:
    from forward_models.logs.columns import listed

    columns = report.columns
    assert columns is not None
    lines = [f"observations: {listed(columns.observations)}", f"actions: {columns.describe_actions()}"]
    if report.left_out:
        lines.append(f"not observed: {listed([name or 'a column without a name' for name in report.left_out])}")
    if not columns.episode:
        lines.append("each file is one episode, since there is no --episode_column")
    if columns.terminated:
        lines.append(f"by {columns.terminated!r}, the task ends in {report.terminated:,}; in the rest the log stops")
    else:
        lines.append("assumed: at an episode's last row the log merely stops, and the task would have gone on")
        if len(report.lengths) > 1:
            lines.append(
                f"the episodes have {min(report.lengths):,} to {max(report.lengths):,} rows; if the task can end, "
                "as by a failure, say where with --terminated_column"
            )
    return lines
