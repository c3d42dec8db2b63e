"""Seeds for slots, episodes and ranks."""

import random

import numpy as np


def derive_seed(*parts: int) -> int:
    """A seed that differs for every tuple. With seed + slot, run 1's first slot would repeat run 0's second."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0] >> 1)


def seed_python_and_numpy(seed: int) -> None:
    """Their global generators."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
