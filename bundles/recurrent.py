"""Models with a memory: they have `initial_carry(batch_size)`, and `forward(s, carry)` returns (output, carry)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import optree
import torch
from torch import Tensor, nn

CELLS = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}


class Sequences(NamedTuple):
    """Says how a batch of length × B rows, time first, hangs together."""

    carries: Any  # for each row, the one with which the agent acted there
    ended: Tensor  # [length, B]: whether the row after this one does not follow from it


def is_recurrent(model: nn.Module) -> bool:
    return callable(getattr(model, "initial_carry", None))


def where_rows(rows: Tensor, chosen: Any, others: Any) -> Any:
    return optree.tree_map(lambda a, b: torch.where(rows.view(-1, *[1] * (b.ndim - 1)), a, b), chosen, others)


def _by_time(tree: Any, length: int) -> list[Any]:
    leaves, structure = optree.tree_flatten(tree)
    return [structure.unflatten(parts) for parts in zip(*(leaf.chunk(length) for leaf in leaves), strict=True)]


def unroll(step: Callable[[Any, Any], tuple[Any, Any]], inputs: Any, sequences: Sequences) -> tuple[Any, Any]:
    """The output of each row, and the carry after it. Gradients flow back as far as the start of an episode."""
    length, results = len(sequences.ended), list[tuple[Any, Any]]()
    for time, (x, carry) in enumerate(zip(_by_time(inputs, length), _by_time(sequences.carries, length), strict=True)):
        results.append(step(x, where_rows(sequences.ended[time - 1], carry, results[-1][1]) if time else carry))
    return optree.tree_map(lambda *parts: torch.cat(parts), *results)


class Memory(nn.Module):
    """A recurrent cell around which its input also passes, so that a task without memory is learned as before."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__()
        self.cell, self.width = CELLS[kind](size, size), size * (2 if kind == "lstm" else 1)

    def forward(self, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.cell, nn.GRUCell):
            carry = self.cell(x, carry)
            return x + carry, carry
        hidden, cell = self.cell(x, carry.chunk(2, 1))
        return x + hidden, torch.cat([hidden, cell], 1)
