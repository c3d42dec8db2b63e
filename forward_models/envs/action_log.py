"""Gymnasium cannot save an environment, but a deterministic one can be led back to where it was."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forward_models.envs.tensor_bridge import is_tensor, on_host

MAX_STEPS, MAX_BYTES = 200_000, 16 * 2**20  # beyond these, the actions would weigh on memory and on every save
RESEED_STEPS = 10_000  # after which a log should start anew, so that a resume has little to play again


class ActionLog:
    """A seeded reset, the actions since, and the sum of their rewards."""

    def __init__(self, seed: int) -> None:
        self.seed, self.reward, self._bytes = seed, 0.0, 0
        self.actions: list[Any] | None = []

    @property
    def is_short(self) -> bool:
        return self.actions is not None and len(self.actions) < RESEED_STEPS and self._bytes < MAX_BYTES / 4

    def add(self, action: Any) -> None:
        """Call this before the step: an environment may change its action in place."""
        if self.actions is not None:
            self.actions.append(
                action if isinstance(action, int) else action.clone() if is_tensor(action) else action.copy()
            )
            self._bytes += getattr(action, "nbytes", 8)
            if len(self.actions) > MAX_STEPS or self._bytes > MAX_BYTES:
                self.actions = None

    def state_dict(self) -> dict[str, Any]:
        on_device = self.actions and is_tensor(self.actions[0])
        actions = None if self.actions is None else np.array(on_host(self.actions) if on_device else self.actions)
        return {"seed": self.seed, "actions": actions, "reward": self.reward}

    def same_rewards(self, saved: Mapping[str, Any]) -> bool:
        return self.reward == saved["reward"]
