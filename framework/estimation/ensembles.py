"""Several small networks that are fitted side by side, for the models of a log."""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn

BATCH, LEARNING_RATE, CHECKS, CHECKED_ROWS = 256, 4e-3, 20, 4096
Rows = dict[str, Tensor]
Loss = Callable[[Rows], Tensor]  # of [member, row, ...], for each member


class Ensemble(nn.Module):
    """Maps [member, row, input] to [member, row, output]. All its randomness comes from `random`."""

    def __init__(self, members: int, sizes: list[int], random: torch.Generator) -> None:
        super().__init__()
        self.members, self._random = members, random
        self.weights = nn.ParameterList(
            torch.randn(members, a, b, generator=random) / math.sqrt(a) for a, b in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, size) for size in sizes[1:])

    def forward(self, x: Tensor) -> Tensor:
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, nn.functional.silu(x) if number else x, weight)
        return x

    def fit(self, loss: Loss, held_out_loss: Loss, train: Rows, test: Rows, steps: int) -> None:
        """Keep the weights that did best on `test`."""
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, (0.9, 0.99), weight_decay=0.02, fused=True)
        checked, least, best = self._drawn(test, CHECKED_ROWS), math.inf, deepcopy(self.state_dict())
        for step in range(1, steps + 1):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(step / 50, 1) * (1 - (step - 1) / steps)
            with torch.enable_grad():
                loss(self._drawn(train, BATCH)).sum().backward()
            nn.utils.clip_grad_norm_(self.parameters(), 10.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            if step * CHECKS % steps < CHECKS:
                with torch.no_grad():
                    found = float(held_out_loss(checked).mean())
                if found < least:
                    least, best = found, deepcopy(self.state_dict())
        self.load_state_dict(best)

    def _drawn(self, rows: Rows, count: int) -> Rows:
        chosen = torch.randint(len(next(iter(rows.values()))), (self.members, count), generator=self._random)
        return {key: values[chosen] for key, values in rows.items()}


class Standard:
    """Brings columns to a mean of 0 and a deviation of 1."""

    def __init__(self, rows: Tensor) -> None:
        rows = rows if len(rows) else rows.new_zeros(1, *rows.shape[1:])
        spread, self.mean = torch.std_mean(rows, 0, correction=0)
        self.varies = spread > 1e-6 * self.mean.abs()
        self.spread = spread.where(self.varies, 1.0)

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.spread

    def undo(self, rows: Tensor) -> Tensor:
        return torch.addcmul(self.mean, rows, self.spread * self.varies)


def bounded_log_std(raw: Tensor, least: float = -6.0, most: float = 2.0) -> Tensor:
    return least + nn.functional.softplus(most - nn.functional.softplus(most - raw) - least)


def gaussian_loss(mean: Tensor, log_std: Tensor, target: Tensor) -> Tensor:
    return 0.5 * ((target - mean) * (-log_std).exp()).square() + log_std
