"""`--asynchronous`: learners run the rule on experience of their own, and send gradients to this server."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from bundles.scaling import Moments
from framework.asynchronous.stream import AsyncStream, snapshot
from framework.learning.learner import Statistic
from framework.streams.stream import Batch, Stream


class ParameterServer(AsyncStream):
    """It owns the optimizers, the counts and the scaling. A batch here is one `optimize` that a learner has done."""

    questions = (*AsyncStream.questions, "update", "observe", "count", "sync_target")
    optimized_elsewhere = True

    def handle(self, stream: Stream, sample: dict[str, Any]) -> dict[str, Any]:
        stream.present(sample)
        stream.after_update(stream.agent.optimize(stream.state.sample))
        return stream.state.sample if self.job.size == 1 else {}  # experience does not cross the network

    def batches(self) -> Iterator[Batch]:
        while self.epoch_goes_on():
            yield self.listen()

    def present(self, sample: dict[str, Any]) -> None:
        self.state.sample = sample

    @torch.no_grad()
    def update(self, keys: list[str], loss: Tensor, gradients: list[Tensor | None], buffers: list[Tensor]) -> Any:
        optimizers = self.agent.optimizers
        parameters = optimizers.parameters(keys)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = None if gradient is None else torch.empty_like(parameter).copy_(gradient)
        for ours, theirs in zip(optimizers.buffers(keys), buffers, strict=True):
            ours.copy_(theirs)
        self.agent.learner.step(keys, parameters, loss)
        return [parameter.clone() for parameter in parameters]

    def observe(self, statistic: Statistic, parts: list[Moments]) -> Any:
        self.agent.learner.observe(statistic, parts)
        return snapshot(self.agent.bundle.scaling), snapshot(self.agent.bundle.reward_scaling)

    def count(self, name: str) -> int:
        return self.agent.learner.count(name)

    def sync_target(self, tau: float) -> bool:
        self.agent.learner.sync_target(tau)
        return True
