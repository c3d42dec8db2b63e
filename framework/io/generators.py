"""Seeds the global random generators, on which the user's code draws."""

import torch

from forward_models.seeds import seed_python_and_numpy


def seed_all(seed: int) -> None:
    seed_python_and_numpy(seed)
    torch.manual_seed(seed)
