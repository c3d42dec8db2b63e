"""What `moyo train` and `moyo evaluate` run."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from framework.distributed.ranks import say
from framework.engine import evaluate, run_rl
from framework.options import Options
from framework.state import State
from framework.tasks.loading import load_agent
from framework.tasks.parsing import require_named


def _task(opt: Options) -> Any:
    # Imported on demand: Go brings in numba.
    return importlib.import_module(f"framework.tasks.{'go' if opt.optim == 'supervised' else 'control'}")


def train(opt: Options, *tables: Any) -> State:
    task = _task(opt)
    if not opt.skip_training:
        say(task.introduction(opt))
    agent = task.new_agent(opt)
    return run_rl(agent, [task.callbacks(agent), *tables], opt)


def evaluate_checkpoint(path: str | Path, changes: Mapping[str, Any]) -> State:
    agent = load_agent(path, **changes)
    require_named(vars(agent.opt), changes, "feature_type", "env")
    return evaluate(agent, _task(agent.opt).callbacks(agent), agent.opt)
