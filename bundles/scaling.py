"""Standardizes a model's input with statistics that are saved beside its weights."""

from typing import Any

import optree
import torch
from torch import Tensor, nn

from bundles.fast_paths import buffer

CLIP = 10.0
CONSTANT = 1e-6  # a spread this small, relative to the mean, is rounding noise
Moments = tuple[int, dict[int, tuple[Tensor, ...]]]  # a batch's rows, and the variance and mean of each float part


@torch.no_grad()
def moments(batch: Any) -> Moments:
    leaves: list[Tensor] = optree.tree_leaves(batch)
    floats = {number: leaf for number, leaf in enumerate(leaves) if leaf.is_floating_point()}
    return len(leaves[0]), {number: tuple(torch.var_mean(leaf, dim=0, correction=0)) for number, leaf in floats.items()}


class Scaling(nn.Module):
    """The identity until `observe` is called. Only floating-point inputs are scaled, not images or categories."""

    count: Tensor
    fitted = False

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @property
    def factor(self) -> Tensor | float:
        """What an input of one tensor is multiplied by."""
        return self.get_buffer("scale0") if self.fitted else 1.0

    def freeze(self) -> None:
        """Keep the statistics, or the identity, whatever is observed. A negative count says so."""
        self.count.fill_(-1)

    def observe(self, batch: Any) -> None:
        self.merge(moments(batch))

    def merge(self, batch: Moments) -> None:
        """Add a batch to the mean and variance (Chan, Golub and LeVeque's pairwise update)."""
        if self.count < 0:
            return
        rows, leaves = batch
        self.count += rows
        share = rows / self.count
        for number, pair in leaves.items():
            variance, mean = (tensor.to(self.count.device, copy=True) for tensor in pair)
            if hasattr(self, f"mean{number}"):
                old_mean, old_variance = self.get_buffer(f"mean{number}"), self.get_buffer(f"variance{number}")
                variance = old_variance.lerp(variance, share) + share * (1 - share) * (mean - old_mean) ** 2
                mean = old_mean.lerp(mean, share)
            spread, self.fitted = variance.sqrt(), True
            self.register_buffer(f"mean{number}", mean)
            self.register_buffer(f"variance{number}", variance)
            # An input that has not varied yet keeps its units, so that it cannot blow up when it does.
            self.register_buffer(f"scale{number}", torch.where(spread > CONSTANT * (1 + mean.abs()), 1 / spread, 1.0))

    def forward(self, s: Any) -> Any:
        if isinstance(s, Tensor):
            return self._scale(0, s)
        leaves, structure = optree.tree_flatten(s)
        return structure.unflatten(self._scale(number, leaf) for number, leaf in enumerate(leaves))

    def _scale(self, number: int, leaf: Tensor) -> Tensor:
        mean, scale = buffer(self, f"mean{number}"), buffer(self, f"scale{number}")
        return leaf if mean is None or scale is None else ((leaf - mean) * scale).clamp(-CLIP, CLIP)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **named: Any) -> None:
        # The buffers take their shapes from the data, so a fresh module has to grow them before it can load them.
        for name in dict(self.named_buffers()).keys() - {"count"}:
            delattr(self, name)
        for key, value in state_dict.items():
            if key.startswith(prefix) and key != f"{prefix}count":
                self.register_buffer(key.removeprefix(prefix), torch.empty_like(value, device=self.count.device))
        self.fitted = len(list(self.buffers())) > 1
        super()._load_from_state_dict(state_dict, prefix, *rest, **named)
