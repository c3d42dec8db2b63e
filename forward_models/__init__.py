"""Where experience comes from: simulators and recorded data."""

from forward_models.data.indexed import IndexedDataset
from forward_models.protocol import BatchedForwardModel, ForwardModel, ForwardModelError

__all__ = ["BatchedForwardModel", "ForwardModel", "ForwardModelError", "IndexedDataset"]
