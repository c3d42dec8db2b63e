"""Gymnasium cannot save an environment, but a deterministic one can be led back to where it was."""

from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_STEPS, MAX_BYTES = 200_000, 16 * 2**20  # beyond these, the actions would weigh on memory and on every save


class ActionLog:
    """A reset's seed, the actions since, and the sum of their rewards."""

    def __init__(self, seed: int) -> None:
        self.seed, self.reward = seed, 0.0
        self.actions: list[Any] | None = []

    def add(self, action: Any) -> None:
        """Call this before the step: an environment may change its action in place."""
        if self.actions is not None:
            self.actions.append(action if isinstance(action, int) else action.copy())
            if len(self.actions) > min(MAX_STEPS, MAX_BYTES // getattr(action, "nbytes", 8)):
                self.actions = None

    def state_dict(self) -> dict[str, Any]:
        actions = None if self.actions is None else np.array(self.actions)
        return {"seed": self.seed, "actions": actions, "reward": self.reward}

    def same_rewards(self, saved: Mapping[str, Any]) -> bool:
        return self.reward == saved["reward"]
