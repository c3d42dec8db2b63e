"""Whether the rewards so far show the way to anything."""

import numpy as np

UNEXPLAINED = 1e-4  # of the rewards' size, which rounding may leave


def are_action_costs(r: np.ndarray, a: np.ndarray) -> bool:
    """Whether they are a constant, less a multiple of each action's size or square."""
    if not len(r):
        return True
    a = a.reshape(len(r), -1).astype(float)
    costs = np.column_stack([np.ones(len(r)), np.abs(a), a**2])
    errors = r - costs @ np.linalg.lstsq(costs, r.astype(float))[0]
    return bool(np.abs(errors).max() <= UNEXPLAINED * np.abs(r).max())
