"""Standardizes a model's input with statistics that are saved beside its weights."""

from collections.abc import Set
from typing import Any

import optree
import torch
from torch import Tensor, nn

from bundles.fast_paths import buffer

CLIP = 10.0
CONSTANT = 1e-6  # a spread this small, relative to the mean, is rounding noise
WILD = 1000.0  # times the usual distance from the median, and at least this far
NO_READING = 1e15  # such as 3e38, whose square is not finite
# A batch's rows; the variance and mean of each part; and the parts that are integers.
Moments = tuple[int, dict[int, tuple[Tensor, ...]], set[int]]


@torch.no_grad()
def moments(batch: Any, are_readings: bool = True) -> Moments:
    """In float32, since the variance of float16 soon overflows. Bytes are images, which networks scale themselves."""
    leaves: list[Tensor] = optree.tree_leaves(batch)
    parts = {number: leaf for number, leaf in enumerate(leaves) if leaf.dtype not in (torch.uint8, torch.bool)}
    found: dict[int, tuple[Tensor, ...]] = {}
    for number, leaf in parts.items():
        variance, mean = torch.var_mean(leaf.float(), dim=0, correction=0)
        if are_readings and not ((variance * len(leaf) < WILD**2 / 4) & (mean.abs() < NO_READING)).all():
            variance, mean = torch.var_mean(_without_wild_readings(leaf.float()), dim=0, correction=0)
        found[number] = variance, mean
    return len(leaves[0]), found, {number for number, leaf in parts.items() if not leaf.is_floating_point()}


def _without_wild_readings(rows: Tensor) -> Tensor:
    """One sensor's glitch would make all of its true readings look the same. The median takes its place."""
    rows = rows.masked_fill(rows.abs() >= NO_READING, torch.nan)
    median = rows.nanmedian(0).values.nan_to_num()
    rows = rows.where(~rows.isnan(), median)
    distance = (rows - median).abs()
    usual = distance.median(0).values
    is_far = distance > WILD * usual.clamp(min=1)
    # Far readings that differ may be true, as bursts are, unless they are few or very far.
    are_one_mark = rows.where(is_far, -torch.inf).amax(0) == rows.where(is_far, torch.inf).amin(0)
    are_few = is_far.sum(0) <= max(len(rows) // 50, 1)
    is_wild = (is_far & (are_one_mark | are_few)) | (distance > WILD**2 * usual.clamp(min=1))
    # Where most are the same, the rest are rare events and no glitches.
    return median.where(is_wild & (usual > 0), rows)


class Scaling(nn.Module):
    """The identity until `observe` is called. It scales floating-point inputs and the `integer_parts`."""

    count: Tensor
    fitted = False
    integer_parts: Set[int] = frozenset()

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_load_state_dict_pre_hook(Scaling._grow)

    @property
    def factor(self) -> Tensor | float:
        """What an input of one tensor is multiplied by."""
        return 1.0 if (scale := buffer(self, "scale0")) is None else scale

    def freeze(self) -> None:
        """Keep the statistics, or the identity, whatever is observed. A negative count says so."""
        self.count.fill_(-1)

    def observe(self, batch: Any) -> None:
        self.merge(moments(batch))

    def merge(self, batch: Moments) -> None:
        """Add a batch to the mean and variance (Chan, Golub and LeVeque's pairwise update)."""
        if self.count < 0:
            return
        rows, leaves, integers = batch
        # A part that the weights have learned from unscaled stays so.
        scaled = {n for n in self.integer_parts if not self.count or hasattr(self, f"mean{n}")}
        leaves = {number: pair for number, pair in leaves.items() if number not in integers - scaled}
        self.count += rows
        share = rows / self.count
        for number, pair in leaves.items():
            variance, mean = (tensor.to(self.count.device, copy=True) for tensor in pair)
            if hasattr(self, f"mean{number}"):
                old_mean, old_variance = (self.get_buffer(f"{name}{number}").float() for name in ("mean", "variance"))
                variance = old_variance.lerp(variance, share) + share * (1 - share) * (mean - old_mean) ** 2
                mean = old_mean.lerp(mean, share)
            spread, self.fitted = variance.sqrt(), True
            self._keep(f"mean{number}", mean)
            self._keep(f"variance{number}", variance)
            # An input that has not varied yet keeps its units, so that it cannot blow up when it does.
            self._keep(f"scale{number}", torch.where(spread > CONSTANT * (1 + mean.abs()), 1 / spread, 1.0))

    def _keep(self, name: str, value: Tensor) -> None:
        """In the same tensor if it can be, since a compiled graph reads that one."""
        if (old := buffer(self, name)) is not None and (old.shape, old.dtype) == (value.shape, value.dtype):
            old.data.copy_(value)
        else:
            self.register_buffer(name, value.to(self.count.device, copy=True))

    def forward(self, s: Any) -> Any:
        if isinstance(s, Tensor):
            return self._scale(0, s)
        leaves, structure = optree.tree_flatten(s)
        return structure.unflatten(self._scale(number, leaf) for number, leaf in enumerate(leaves))

    def _scale(self, number: int, leaf: Tensor) -> Tensor:
        mean, scale = buffer(self, f"mean{number}"), buffer(self, f"scale{number}")
        if mean is None or scale is None:
            return leaf
        if leaf.dtype is torch.float32:
            return ((leaf - mean) * scale).clamp(-CLIP, CLIP)
        scaled = ((leaf.float() - mean) * scale).clamp(-CLIP, CLIP)
        return scaled.to(leaf.dtype) if leaf.is_floating_point() else scaled

    def _grow(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        """The buffers take their shapes from the data, so a fresh module has to grow them before it can load them."""
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        for name in dict(self.named_buffers()).keys() - {"count", *given}:
            delattr(self, name)
        for name in [name for name in given if name != "count"]:
            self._keep(name, given[name])
        self.fitted = len(list(self.buffers())) > 1
