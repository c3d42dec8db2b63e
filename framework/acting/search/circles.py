"""Keeps a puzzle's games of self-play from going in circles, as a network that has not yet seen the goal likes to."""

import numpy as np


class Trail:
    """The moves that one game has made in each position, since it last gained something."""

    def __init__(self) -> None:
        self._tried: dict[bytes, list[int]] = {}
        self._earned = -np.inf

    def choose(self, stored: np.ndarray, earned: float, chosen: int, policy: np.ndarray) -> int:
        """The search's choice, unless it is a repeat and another move is left. `policy` is 0 for illegal ones."""
        if earned > self._earned:  # a circle that pays is no waste
            self._tried.clear()
        self._earned = earned
        tried = self._tried.setdefault(stored.tobytes(), [])
        if chosen in tried:
            others = policy.copy()
            others[tried] = 0
            chosen = int(others.argmax()) if others.any() else chosen
        if chosen not in tried:
            tried.append(chosen)
        return chosen
