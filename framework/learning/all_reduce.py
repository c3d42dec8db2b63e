"""The learner of ranks in lockstep, which averages their gradients."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from framework.capture.hooks import outside
from framework.comm.group import Group
from framework.learning.learner import Learner
from framework.learning.portions import Portion, Tally, tally_of
from framework.learning.terms import ALL_ROWS, ROW_SUMS, SLOTS, Slots

BUCKET_BYTES = 2 * 2**20  # smaller messages would cost more in latency than their overlap saves


class AllReduceLearner(Learner):
    steps_alone = False

    def __init__(self, local: Learner, group: Group) -> None:
        super().__init__(local.bundle, local.optimizers, local.saved)
        self.group, self.portion = group, Portion(1 / group.size, 1 / group.size)
        self._begun: _Average | None = None
        # In one place, where a compiled graph can read them.
        self._factors = torch.ones(SLOTS, device=self._captured_losses.device)

    def _fractions(self, tally: Tally) -> Tensor:
        """For each slot, this rank's part of the mean over all. It is `shares_of` without a wait for the device."""
        ours = self._factors.new_zeros(2 * SLOTS + 1)
        for slot, count in tally.counts.items():
            ours[slot], ours[SLOTS + slot] = count, tally.rows_by_slot.get(slot, 0)
        ours[-1] = tally.rows
        counts, rows_by_slot, rows = self.group.reduce(ours.clone()).split(SLOTS)
        shares = torch.where(rows_by_slot.max() >= ALL_ROWS * rows, 1, rows_by_slot / rows)
        return shares * ours[:SLOTS] / (counts + (counts == 0))

    def _among_ranks(self, loss: Tensor, slots: Slots | None) -> Tensor:
        if slots is None:
            return loss
        outside(self._set_factors, {slot: term.over for slot, term in slots.items()})
        first, *others = (term.value * self._factors[slot] for slot, term in slots.items())
        return sum(others, first)

    def _set_factors(self, counts: dict[int, Any]) -> None:
        fractions = self._fractions(tally_of(counts, self.portion))
        fractions[ROW_SUMS] = 1 / self.portion.copies
        self._factors.copy_(fractions / self.portion.share)  # the average multiplies by it again

    def _slot_factors(self, tally: Tally) -> dict[int, Any]:
        fractions = self._fractions(tally)
        fractions[ROW_SUMS] = 1
        return {slot: fractions[slot] * self.group.size for slot in tally.counts}

    def _last_backward(self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str]) -> None:
        """Each bucket is sent as soon as the backward pass has filled it."""
        average = self._average(parameters)
        with ExitStack() as hooks:
            # A reentrant checkpoint may add to a gradient more than once.
            for number, bucket in enumerate(() if self.optimizers.is_reentrant(loss, keys) else average.buckets[:-1]):
                for weight in bucket:
                    hooks.callback(weight.register_post_accumulate_grad_hook(partial(average.arrived, number)).remove)
            super()._last_backward(loss, parameters, keys)
        self._begun = average

    def _average(self, parameters: list[nn.Parameter]) -> "_Average":
        share = self.portion.share if self.optimizers.opt.accumulate == 1 else 1 / self.group.size
        return _Average(self.group, share, parameters)

    def step(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor) -> None:
        average, self._begun = self._begun or self._average(parameters), None
        average.finish(self.optimizers.buffers(self.bundle.trainable))
        super().step(keys, parameters, loss)


def _buckets(parameters: Sequence[nn.Parameter]) -> list[list[nn.Parameter]]:
    """From the last layers to the first, as a backward pass reaches them."""
    buckets, size = [list[nn.Parameter]()], 0
    for weight in reversed(parameters):
        if size >= BUCKET_BYTES:
            buckets, size = [*buckets, []], 0
        buckets[-1].insert(0, weight)
        size += weight.nbytes
    return buckets


class _Average:
    """All ranks send the buckets in one order, whichever fills first.

    The last also carries who has a gradient at all, and rank 0's buffers, such as those of batch norm.
    """

    def __init__(self, group: Group, share: float, parameters: Sequence[nn.Parameter]) -> None:
        self._group, self._share, self.buckets = group, share, _buckets(parameters)
        self._awaited = [len(bucket) for bucket in self.buckets]
        self._sent: list[tuple[list[Tensor], Callable[[], Tensor]]] = []

    def arrived(self, number: int, weight: Tensor) -> None:
        self._awaited[number] -= 1
        while not self._awaited[len(self._sent)]:
            self._send()

    @torch.no_grad()
    def _send(self, shared: Sequence[Tensor] = (), used: Sequence[Tensor] = ()) -> None:
        gradients = [
            torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in self.buckets[len(self._sent)]
        ]
        parts, end = [*gradients, *shared, *used], sum(map(torch.numel, gradients))
        flat = torch.cat([part.reshape(-1) for part in parts])
        flat[:end] *= self._share
        if self._group.rank:
            flat[end : end + sum(map(torch.numel, shared))] = 0
        self._sent.append((parts, self._group.begin_sum(flat)))

    @torch.no_grad()
    def finish(self, buffers: Iterable[Tensor]) -> None:
        parameters = [weight for bucket in self.buckets for weight in bucket]
        unused, used = [weight.grad is None for weight in parameters], parameters[-1].new_ones(len(parameters))
        if any(unused):
            used[torch.tensor(unused)] = 0
        while len(self._sent) < len(self.buckets) - 1:
            self._send()
        self._send([buffer.data for buffer in buffers if buffer.is_floating_point()], [used])
        for parts, summed in self._sent:
            for part, total in zip(parts, summed().split(list(map(torch.numel, parts))), strict=True):
                part.copy_(total.view(part.shape))
        gradients = [part for parts, _ in self._sent for part in parts]
        # A weight that no rank used keeps no gradient, as in one process. Only that question waits for the device.
        for number, parameter in enumerate(parameters):
            parameter.grad = None if unused[number] and not used[number] else gradients[number]
