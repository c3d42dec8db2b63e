"""Where experience comes from: simulators and recorded data."""

from typing import TYPE_CHECKING, Any

from forward_models.protocol import BatchedForwardModel, ForwardModel, ForwardModelError

if TYPE_CHECKING:
    from forward_models.data.indexed import IndexedDataset

__all__ = ["BatchedForwardModel", "ForwardModel", "ForwardModelError", "IndexedDataset"]


def __getattr__(name: str) -> Any:
    """h5py and NumPy would take half of the time of `--help`."""
    if name != "IndexedDataset":
        raise AttributeError(f"module 'forward_models' has no attribute {name!r}")
    from forward_models.data.indexed import IndexedDataset

    return IndexedDataset
