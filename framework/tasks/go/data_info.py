"""`moyo info` on data sets."""

from contextlib import closing
from pathlib import Path
from typing import Any

from forward_models import IndexedDataset
from forward_models.go.summary import summarize

PARTITIONS = ("train", "test")


def describe_data(folder: Path, files: list[str]) -> dict[str, Any]:
    """`files` are the names of one file, or of those of the two partitions."""
    counts = {}
    for name in files:
        with closing(IndexedDataset([name], folder)) as part:
            counts[name.rpartition("_")[2]] = len(part)
    with closing(IndexedDataset(files, folder)) as dataset:
        found = {"kind": "data set", "path": str(dataset)}
        if dataset.attribute("board_size") is None:
            return {**found, "records": len(dataset), "keys": dataset.keys()}
        split = {name: counts[name] for name in PARTITIONS if name in counts}
        return {**found, "games": len(dataset), **split, **summarize(dataset)}
