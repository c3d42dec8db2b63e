"""Where experience comes from: simulators and recorded data."""

import pkgutil
from typing import TYPE_CHECKING, Any

from forward_models.protocol import BatchedForwardModel, ForwardModel, ForwardModelError

if TYPE_CHECKING:
    from forward_models.data.indexed import IndexedDataset
    from forward_models.records.model import FMGames
    from forward_models.records.record import Record

__all__ = ["BatchedForwardModel", "FMGames", "ForwardModel", "ForwardModelError", "IndexedDataset", "Record"]

# Imported on first use: h5py and NumPy would take half of the time of `--help`.
_HOMES = {"FMGames": "records.model", "IndexedDataset": "data.indexed", "Record": "records.record"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'forward_models' has no attribute {name!r}")
    return pkgutil.resolve_name(f"forward_models.{_HOMES[name]}:{name}")
