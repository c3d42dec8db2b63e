"""`moyo info` on data sets."""

from contextlib import closing
from pathlib import Path
from typing import Any

from forward_models import IndexedDataset
from forward_models.logs.data_sets import columns_of
from forward_models.records.data_sets import game_of
from forward_models.records.summary import summarize
from framework.tasks.games.kind import kind_of
from framework.tasks.games.records import PARTITIONS


def describe_data(folder: Path, files: list[str]) -> dict[str, Any]:
    """`files` are the names of one file, or of those of the two partitions."""
    with closing(IndexedDataset(files, folder)) as dataset:
        found = {"kind": "data set", "path": str(dataset)}
        counts = {path.stem.rpartition("_")[2]: rows.stop - rows.start for path, rows in dataset.files()}
        split = {name: counts[name] for name in PARTITIONS if name in counts}
        if (columns := columns_of(dataset)) is not None:
            returns = [float(r.sum()) for r in dataset.column("r", 0, len(dataset))]
            found |= {"observations": ", ".join(columns.observations), "actions": columns.describe_actions()}
            return {**found, "episodes": len(dataset), **split, "mean_return": sum(returns) / max(len(returns), 1)}
        if (game := game_of(dataset)) is None:
            return {**found, "records": len(dataset), "keys": dataset.keys()}
        return {**found, "games": len(dataset), **split, **summarize(dataset, kind_of(game).format_of(dataset))}
