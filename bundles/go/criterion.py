"""The losses and the accuracies of predicting moves, results, ownership and scores."""

import torch
from torch import Tensor, nn

from bundles.errors import BundleError


class NextMoves(nn.Module):
    """Cross-entropy summed over the next `nstep` moves, the k-th weighted by 1/k."""

    def __init__(self, nstep: int, size: int, with_passes: bool) -> None:
        super().__init__()
        self.nstep = nstep
        self.widths = [size * size + 1] if with_passes else [size * size, size * size + 1]
        self.metric_names = [f"{k}pi@{top}" for k in range(1, nstep + 1) for top in (1, 5)]

    def _logits(self, output: Tensor) -> Tensor:
        sized = output[0].numel() in [self.nstep * width for width in self.widths]
        if not sized or (output.ndim == 3 and output.shape[1] != self.nstep and self.nstep > 1):
            shapes = " or ".join(f"[B, {self.nstep}, {width}]" for width in self.widths)
            raise BundleError(f"the policy must return logits of shape {shapes}, not {list(output.shape)}")
        return output.reshape(output.shape[0], self.nstep, -1)

    def next_logits(self, output: Tensor) -> Tensor:
        """The logits that choose a move."""
        return self._logits(output)[:, 0]

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        logits = self._logits(output)
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten(), reduction="none")
        return (losses.view(-1, self.nstep).mean(0) / torch.arange(1, self.nstep + 1, device=output.device)).sum()

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        hits = (self._logits(output).topk(5).indices == target.reshape(-1, self.nstep, 1)).float().mean(0) * 100
        return dict(zip(self.metric_names, torch.stack([hits[:, 0], hits.sum(1)], dim=1).flatten(), strict=True))


def _mean_where_known(errors: Tensor, target: Tensor) -> Tensor:
    known = ~target.isnan()
    return (errors * known).sum() / known.sum().clamp(min=1)


class GameResult(nn.Module):
    """The squared error of the value against the mover's result, times `weight`. A NaN target does not count."""

    metric_names = ["value_accuracy"]

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.factor = weight

    @staticmethod
    def _error(output: Tensor, target: Tensor) -> Tensor:
        return _mean_where_known((output - target.nan_to_num()).square(), target)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.factor * self._error(output, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        accuracy = 100 * (output * target > 0).sum() / (target.abs() > 0).sum().clamp(min=1)
        return {"value": self._error(output, target), "value_accuracy": accuracy}


class Ownership(nn.Module):
    """The mean squared error over the points, times `weight`."""

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.factor = weight

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.factor * nn.functional.mse_loss(output, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"ownership": nn.functional.mse_loss(output, target)}


class Score(nn.Module):
    """The Huber loss in units of `size` points, times `weight`. Its metric is the mean absolute error in points."""

    def __init__(self, weight: float, size: int) -> None:
        super().__init__()
        self.factor, self.size = weight, size

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        errors = nn.functional.huber_loss(output / self.size, target.nan_to_num() / self.size, reduction="none")
        return self.factor * _mean_where_known(errors, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"score": _mean_where_known((output - target.nan_to_num()).abs(), target)}
