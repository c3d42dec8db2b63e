"""The losses of predicting points, ownership and scores."""

from torch import Tensor, nn

from bundles.criteria import NextMoves, mean_where_known, squared_error_where_known
from bundles.errors import BundleError


class NextPoints(NextMoves):
    """It also refuses an output that does not fit the board."""

    def __init__(self, nstep: int, size: int, with_passes: bool) -> None:
        super().__init__(nstep)
        self.widths = [size * size + 1] if with_passes else [size * size, size * size + 1]

    def _logits(self, output: Tensor, mask: Tensor | None = None) -> Tensor:
        sized = output[0].numel() in [self.nstep * width for width in self.widths]
        if not sized or (output.ndim == 3 and output.shape[1] != self.nstep and self.nstep > 1):
            shapes = " or ".join(f"[B, {self.nstep}, {width}]" for width in self.widths)
            raise BundleError(f"the policy must return logits of shape {shapes}, not {list(output.shape)}")
        return super()._logits(output, mask)

    def _soft(self, target: Tensor, logits: Tensor) -> Tensor:
        """A network may lack the pass."""
        lacks_pass = target.shape[-1] == self.widths[-1] == logits.shape[-1] + 1
        return super()._soft(target[..., :-1] if lacks_pass else target, logits)


class Ownership(nn.Module):
    """The mean squared error over the points, times `weight`."""

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.factor = weight

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.factor * squared_error_where_known(output, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"ownership": squared_error_where_known(output, target)}


class Score(nn.Module):
    """The Huber loss in units of `size` points, times `weight`. Its metric is the mean absolute error in points."""

    def __init__(self, weight: float, size: int) -> None:
        super().__init__()
        self.factor, self.size = weight, size

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        errors = nn.functional.huber_loss(output / self.size, target.nan_to_num() / self.size, reduction="none")
        return self.factor * mean_where_known(errors, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"score": mean_where_known((output - target.nan_to_num()).abs(), target)}
