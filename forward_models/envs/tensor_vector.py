"""A VectorEnv whose tensors stay on their device from one step to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optree
import torch
from gymnasium import Space, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from torch import Tensor

from forward_models.envs.base import Step
from forward_models.envs.checks import Fault
from forward_models.envs.tensor_bridge import is_by_row
from forward_models.envs.vector import Vector
from forward_models.spaces import is_composite, map_parts, space_tree


class TensorVector(Vector):
    """Once a reset has shown that it is `on_device`, `obs` and the arrays of a Step are tensors.

    Masks, --info_keys, --max_episode_steps and resets by the caller all need values on the host, so with those it is
    a plain Vector. Values are checked by `check`, once for a whole rollout.
    """

    on_device = False

    def reset(self, seeds: Sequence[int]) -> None:
        super().reset(seeds)
        self.device, wraps_singles = self._io.device, isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        needs_host = self.mask is not None or self._keys[1:] or self._limit or self._mode == AutoresetMode.DISABLED
        self.on_device = self.device is not None and not (
            needs_host or wraps_singles or is_composite(self.action_space)
        )
        if self.on_device:
            self._tree, space = space_tree(self.observation_space), self.action_space
            self._all = torch.ones(self.count, dtype=torch.bool, device=self.device)
            self._resting, self._lacks_final = ~self._all, ~self._all
            self._bounds = [self._tensor(space.low), self._tensor(space.high)] if isinstance(space, spaces.Box) else []
            self.obs = optree.tree_map(self._tensor, self.obs)

    def _tensor(self, value: Any) -> Tensor:
        tensor = torch.as_tensor(value).detach()
        return (tensor.float() if tensor.dtype == torch.float64 else tensor).to(self.device)

    def _copy(self, obs: Any) -> Any:
        def part(space: Space, value: Any) -> Tensor:
            if (tensor := self._tensor(value)).shape != (shape := (self.count, *(space.shape or ()))):
                raise Fault(f"the observation has shape {tuple(tensor.shape)}, not {shape}")
            return tensor.to(torch.float32 if space.dtype == np.float64 else _dtype(space), copy=True)

        return map_parts(part, self._tree, obs)

    def step(self, actions: Any, active: np.ndarray | None = None) -> Step:
        if not self.on_device:
            return super().step(actions, active)
        self._steps += 1
        actions = torch.as_tensor(actions).to(self.device, _dtype(self.action_space), copy=True)
        actions = actions.clamp_(*self._bounds) if self._bounds else actions
        self._log.add(actions)
        with self._located():
            obs, r, terminated, truncated, info = self._io.step_tensors(actions)
            self.obs = s_next = self._copy(obs)
            r, terminated = (
                self._tensor(r).to(torch.float32, copy=True),
                self._tensor(terminated).to(torch.bool, copy=True),
            )
            if r.shape != self._all.shape:
                raise Fault(f"the reward has shape {tuple(r.shape)}, not {(self.count,)}")
            truncated = self._tensor(truncated).bool() & ~terminated
            valid, ended = ~self._resting, terminated | truncated
            if self._mode == AutoresetMode.NEXT_STEP:
                self._resting = ended
            elif is_by_row(final := info.get("final_obs"), self.observation_space):
                s_next = self._copy(s_next)
                for row in (row for row, last in enumerate(final) if last is not None):
                    for batch, part in zip(optree.tree_leaves(s_next), optree.tree_leaves(final[row]), strict=True):
                        batch[row] = self._tensor(part)
            elif final is not None:
                s_next = optree.tree_map(lambda *pair: _where(ended, *pair), self._copy(final), s_next)
            else:
                self._lacks_final |= ended
        made: Any = valid, r, terminated, truncated
        return Step(*made, s_next, None, (), {})  # type: ignore[call-arg]

    def check(self, s_next: Any, r: Tensor) -> None:
        """The latest steps, as [time, environment]. This waits for the device."""
        parts = [("reward", r), *(("observation", leaf) for leaf in optree.tree_leaves(s_next))]
        with self._located():
            for name, values in parts:
                if values.is_floating_point() and not values.sum().isfinite() and not values.isfinite().all():
                    time, row = (~values.isfinite()).nonzero()[0, :2].tolist()
                    self._steps -= len(values) - 1 - time
                    raise Fault(f"the {name} is not finite", row)
            if self._lacks_final.any():
                raise Fault('an episode has ended in SAME_STEP mode, but the info has no "final_obs"')

    def _same_rewards(self, saved: Any) -> bool:
        return self.on_device or super()._same_rewards(saved)  # which are not summed on the device

    def _own_state(self) -> dict[str, Any]:
        return super()._own_state() | ({"resting": self._resting} if self.on_device else {})

    def _load_own_state(self, saved: dict[str, Any]) -> None:
        super()._load_own_state(saved)
        if self.on_device:
            self.obs, self._resting = optree.tree_map(self._tensor, self.obs), self._tensor(saved["resting"])


def _dtype(space: Space) -> torch.dtype:
    return getattr(torch, np.dtype(space.dtype).name)


def _where(rows: Tensor, chosen: Tensor, others: Tensor) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (chosen.ndim - 1)), chosen, others)
