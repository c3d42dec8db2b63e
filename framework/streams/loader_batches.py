"""Reads the batches of a DataLoader as samples."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import optree
import torch

from framework.errors import UsageError

TARGET_KEYS = ("a", "labels", "label", "targets", "target", "y")


def as_sample(batch: Any) -> dict[str, Any]:
    """A pair is `s` and `a`. Of more parts, the last is `a`. A dict keeps its keys."""
    if isinstance(batch, Mapping):
        return _plain(batch)
    if hasattr(batch, "_fields") and not set(batch._fields).isdisjoint(TARGET_KEYS):
        return _plain(batch._asdict())
    parts = list(map(_plain, batch)) if isinstance(batch, tuple | list) else [batch]
    if len(parts) == 1:
        return {"s": parts[0]}
    return {"s": parts[0] if len(parts) == 2 else tuple(parts[:-1]), "a": parts[-1]}


def _plain(value: Any) -> Any:
    """A tokenizer gives a Mapping of its own, which would be taken for a leaf."""
    return {key: _plain(each) for key, each in value.items()} if isinstance(value, Mapping) else value


def name_parts(sample: dict[str, Any], criteria: Collection[str]) -> None:
    """Give a dict with the user's own keys its `s` and `a`."""
    target = next((key for key in TARGET_KEYS if key in sample), None)
    if target is None and not all(name in sample for name in criteria):
        raise UsageError(
            f"the batch has no target among {', '.join(map(str, sample))}: call it one of {', '.join(TARGET_KEYS)}, "
            'or set sample["a"] in forward_model_batch_postprocess'
        )
    if "s" not in sample:
        sample["s"] = {key: value for key, value in sample.items() if key != target and key not in criteria}
    if target is not None:
        sample["a"] = sample[target]


def rows_of(sample: dict[str, Any]) -> int:
    """The target says it best: inputs may be packed, or have time first."""
    for part in (*(sample[key] for key in TARGET_KEYS if key in sample), sample):
        for leaf in [part] if torch.is_tensor(part) else optree.tree_leaves(part):
            if getattr(leaf, "ndim", 0):
                return len(leaf)
    return next((len(part) for part in sample.values() if isinstance(part, list | tuple)), 1)


def digest(tree: Any) -> int:
    """A checksum of its numbers and text."""
    total = 0
    for leaf in optree.tree_leaves(_plain(tree)):
        if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            leaf = (leaf.float() if leaf.dtype == torch.bfloat16 else leaf).numpy(force=True)
        if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype != object:
            total = zlib.crc32(leaf.tobytes(), total)
        elif isinstance(leaf, str | int | float):
            total = zlib.crc32(ascii(leaf).encode(), total)
    return total
