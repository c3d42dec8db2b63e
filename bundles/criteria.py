"""The losses and the accuracies of predicting a game's moves and its result."""

import torch
from torch import Tensor, nn

from bundles.errors import BundleError

RULED_OUT = -1e9  # as a logit; -inf would give NaN beside a target of 0
TOP = 5


class NextMoves(nn.Module):
    """The cross-entropy of the next `nstep` moves, in which the k-th has the weight 1/k.

    The output has logits of shape [B, nstep, actions], or [B, actions] for one move. A target has the numbers of the
    moves, or is soft: a probability for each action, in the output's shape. The metrics `1pi@1` and `1pi@5` are the
    top-1 and top-5 accuracy for the next move, among the legal ones if the batch has a `mask`. With `among_legal`, the
    loss also ignores the others, so that the network need not learn the rules.
    """

    takes_mask = True

    def __init__(self, nstep: int = 1, among_legal: bool = False) -> None:
        super().__init__()
        self.nstep, self.among_legal = nstep, among_legal
        self.metric_names = [f"{k}pi@{top}" for k in range(1, nstep + 1) for top in (1, TOP)]

    def _logits(self, output: Tensor, mask: Tensor | None = None) -> Tensor:
        if output.ndim < 2 or output[0].numel() % self.nstep:
            raise BundleError(f"the policy must return logits [B, {self.nstep}, actions], not {list(output.shape)}")
        logits = output.reshape(output.shape[0], self.nstep, -1)
        if mask is None:
            return logits
        # A network may lack the last action, as DarkForest's lacks the pass.
        if mask.shape[1] - logits.shape[2] not in (0, 1):
            raise BundleError(
                f"the policy gives {logits.shape[2]} logits for a move, but there are {mask.shape[1]} actions"
            )
        first = logits[:, :1].masked_fill(~mask[:, None, : logits.shape[2]], RULED_OUT)
        return first if self.nstep == 1 else torch.cat([first, logits[:, 1:]], 1)

    def _soft(self, target: Tensor, logits: Tensor) -> Tensor:
        if target.numel() != logits.numel():
            raise BundleError(
                f"a soft target must have the logits' shape {list(logits.shape)}, not {list(target.shape)}"
            )
        return target.reshape(logits.shape)

    def next_logits(self, output: Tensor) -> Tensor:
        """The logits that choose a move."""
        return self._logits(output)[:, 0]

    def forward(self, output: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        logits = self._logits(output, mask if self.among_legal else None)
        if not target.is_floating_point():
            target = target.flatten()
        elif self.among_legal and mask is not None:  # what lies on illegal moves is shared among the others
            whole = self._soft(target, logits)
            legal = whole * (logits > RULED_OUT)
            target = (legal * whole.sum(2, keepdim=True) / legal.sum(2, keepdim=True).clamp(min=1e-30)).flatten(0, 1)
        else:
            target = self._soft(target, logits).flatten(0, 1)
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), target, reduction="none")
        return (losses.view(-1, self.nstep).mean(0) / torch.arange(1, self.nstep + 1, device=output.device)).sum()

    def metrics(self, output: Tensor, target: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        logits = self._logits(output, mask)
        moves = self._soft(target, logits).argmax(2) if target.is_floating_point() else target
        best = logits.topk(min(TOP, logits.shape[2])).indices
        hits = (best == moves.reshape(-1, self.nstep, 1)).float().mean(0) * 100
        return dict(zip(self.metric_names, torch.stack([hits[:, 0], hits.sum(1)], dim=1).flatten(), strict=True))


def mean_where_known(errors: Tensor, target: Tensor) -> Tensor:
    known = ~target.isnan()
    return (errors * known).sum() / known.sum().clamp(min=1)


def squared_error_where_known(output: Tensor, target: Tensor) -> Tensor:
    return mean_where_known((output - target.nan_to_num()).square(), target)


class GameResult(nn.Module):
    """The squared error of the value against the mover's result, times `weight`. A NaN target does not count.

    The metric `value` is that error without the weight, and `value_accuracy` is how often it names the winner.
    """

    metric_names = ["value_accuracy"]

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.factor = weight

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.factor * squared_error_where_known(output, target)

    def metrics(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        accuracy = 100 * (output * target > 0).sum() / (target.abs() > 0).sum().clamp(min=1)
        return {"value": squared_error_where_known(output, target), "value_accuracy": accuracy}
