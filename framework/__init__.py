"""Moyo trains PyTorch models in environments, in games and on data sets, with one loop that callbacks can steer."""

import importlib
from typing import TYPE_CHECKING, Any

from framework.comm import ranks as _ranks  # noqa: F401  # it notes the working folder, which a script may leave

if TYPE_CHECKING:
    from bundles import Bundle
    from framework.agent import Agent
    from framework.callbacks.state import State
    from framework.config.options import Options
    from framework.engine.loop import run_rl
    from framework.errors import UsageError
    from framework.tasks.agents import make_agent
    from framework.tasks.evaluation import Evaluation, evaluate
    from framework.tasks.games.loading import load_player, read_games
    from framework.tasks.jobs import train
    from framework.tasks.loading import load_agent
    from framework.tasks.parsing import parse_options

__all__ = ["Agent", "Bundle", "Evaluation", "Options", "State", "UsageError", "evaluate"]
__all__ += ["load_agent", "load_player", "make_agent", "parse_options", "read_games", "run_rl", "train"]

# Imported on first use, so that `--help` and `moyo index` start without torch.
_HOMES = {
    "Agent": "framework.agent",
    "Bundle": "bundles",
    "Evaluation": "framework.tasks.evaluation",
    "Options": "framework.config.options",
    "State": "framework.callbacks.state",
    "UsageError": "framework.errors",
    "evaluate": "framework.tasks.evaluation",
    "load_agent": "framework.tasks.loading",
    "load_player": "framework.tasks.games.loading",
    "make_agent": "framework.tasks.agents",
    "parse_options": "framework.tasks.parsing",
    "read_games": "framework.tasks.games.loading",
    "run_rl": "framework.engine.loop",
    "train": "framework.tasks.jobs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'framework' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
