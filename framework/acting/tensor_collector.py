"""Collects a rollout on the device of an environment that works in tensors, and waits for it only at the end."""

from collections.abc import Callable
from typing import Any

import optree
import torch
from torch import Tensor

from forward_models.envs.tensor_bridge import on_host
from forward_models.envs.tensor_vector import TensorVector
from framework.acting.collector import Collector
from framework.errors import Diverged
from framework.io.tensors import to_device

OnEpisodes = Callable[[dict[str, float], int], None]  # the mean scores of so many episodes


class TensorCollector(Collector):
    envs: TensorVector

    def rollout(self, length: int, on_episodes: OnEpisodes) -> dict[str, Any]:
        """[length, environments]: the first transitions of each, without the gaps that its reset steps leave."""
        steps = [self._tensor_step() for _ in range(length)]
        gathered = torch.stack([step["valid"] for step in steps]).sum(0)
        while missing := length - int(gathered.min()):
            steps += (more := [self._tensor_step() for _ in range(missing)])
            gathered += torch.stack([step["valid"] for step in more]).sum(0)
        whole: Any = optree.tree_map(lambda *parts: torch.stack(parts), *steps)
        valid = whole.pop("valid")
        if not whole["a"].isfinite().all():
            raise Diverged("an action is not finite")
        self.envs.check(whole["s_next"], whole["r"])
        self._score_all(whole["r"], valid, (whole["terminated"] | whole["truncated"]) & valid, on_episodes)
        if len(steps) == length:
            return whole
        width = valid.shape[1]
        rows = torch.arange(valid.numel(), device=valid.device).view_as(valid)
        places = (valid.cumsum(0) - 1).masked_fill_(~valid, length).clamp_(max=length)  # the last row takes the rest
        chosen = rows.new_empty(length + 1, width).scatter_(0, places, rows)[:length].flatten()
        return optree.tree_map(
            lambda each: each.flatten(0, 1).index_select(0, chosen.to(each.device)).unflatten(0, (length, width)), whole
        )

    def _tensor_step(self) -> dict[str, Any]:
        s = self.envs.obs
        a, extras, self._carry = self.act(to_device(s, self._device), None, self._carry)
        step: Any = self.envs.step(a)
        if self._carry is not None:
            self._restart_carry((step.terminated | step.truncated | ~step.valid).to(self._device))
        ends = {"terminated": step.terminated, "truncated": step.truncated, "valid": step.valid}
        return {"s": s, "a": a, "r": step.r, "s_next": step.s_next, **ends, **extras}

    def _score_all(self, r: Tensor, valid: Tensor, ended: Tensor, on_episodes: OnEpisodes) -> None:
        """The episodes that have ended hold all up to an environment's last ending, and what they had before."""
        over = ended.flip(0).cumsum(0).flip(0) > 0
        gains = torch.stack([r * valid, valid.float()])
        before = torch.stack([torch.as_tensor(each).float().to(r.device) for each in (self._returns, self._lengths)])
        totals = (gains * over).sum((1, 2)) + (before * over[0]).sum(1)
        scores: Any = (gains * ~over).sum(1) + before * ~over[0]
        self._returns, self._lengths = scores
        if count := int(ended.sum()):
            on_episodes(dict(zip(("return", "length"), (totals / count).tolist(), strict=True)), count)

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        returns, lengths, infos = saved["scores"]
        return saved | {"scores": [on_host(returns).astype(float), on_host(lengths).astype(int), infos]}
