"""Turns batches into tensors, and moves them to a device."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import optree
import torch
from torch import Tensor, float64

_CPU_ONLY = torch.accelerator.current_accelerator() is None  # torch was built so, and no tensor needs moving


def as_tensors(tree: Any) -> Any:
    """Arrays become tensors, float64 as float32; anything else, such as text, stays as it is."""
    if type(tree) is dict:  # this runs at every step, and most samples are flat
        made = tree.copy()
        for key, value in tree.items():
            if type(value) is not Tensor or value.dtype is float64:
                made[key] = as_tensors(value)
        return made
    if isinstance(tree, np.ndarray) and tree.dtype.kind in "biuf":
        tree = tree.astype(np.float32) if tree.dtype == np.float64 else tree
        flags = tree.flags  # torch refuses negative strides and warns of read-only memory
        return torch.from_numpy(tree if flags.c_contiguous and flags.writeable else tree.copy())
    if isinstance(tree, Tensor):
        return tree.float() if tree.dtype is float64 else tree
    return tree if optree.tree_is_leaf(tree) else optree.tree_map(as_tensors, tree)


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Apply `function` to each array of a sample or an observation, as a tensor."""
    return optree.tree_map(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, as_tensors(tree))


def to_device(tree: Any, device: torch.device) -> Any:
    if _CPU_ONLY:
        return as_tensors(tree)
    return map_tensors(lambda tensor: tensor.to(device), tree)


def pinned(batch: Any, device: torch.device) -> Any:
    """A worker's half of the copy to a GPU. An expanded tensor cannot be pinned as it is."""
    with torch.cuda.device(device):  # or each new thread would open a context on GPU 0
        return map_tensors(lambda tensor: tensor if tensor.is_cuda else tensor.contiguous().pin_memory(), batch)


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def upload(batch: Any, device: torch.device) -> Any:
    """The loop's half. The host runs ahead of the GPU, so a copy on its own stream overlaps the previous update."""
    if device.type != "cuda":
        return to_device(batch, device)
    compute, copy = torch.cuda.current_stream(device), _copy_stream(device)

    def send(tensor: Tensor) -> Tensor:
        if not tensor.is_cpu:
            return tensor
        tensor = tensor.to(device, non_blocking=True)
        tensor.record_stream(compute)  # the allocator must not reuse it while the update still reads it
        return tensor

    # What is on a GPU already may not be computed yet, so it is cast and moved in the order of the compute stream.
    batch = map_tensors(lambda tensor: tensor if tensor.is_cpu else tensor.to(device), batch)
    with torch.cuda.stream(copy):
        batch = map_tensors(send, batch)
    compute.wait_stream(copy)
    return batch
