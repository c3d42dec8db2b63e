"""A DataLoader has no public call that ends its persistent workers."""

from typing import Any

from torch.utils.data import DataLoader


def end_workers(loader: DataLoader[Any]) -> None:
    loader._iterator = None
