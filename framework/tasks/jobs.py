"""What `moyo train` and `moyo evaluate` run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from framework.callbacks.state import State
from framework.config.options import Options, origin_of, view
from framework.config.run import RunOptions
from framework.engine import seeds
from framework.engine.loop import evaluate, run_rl
from framework.tasks.loading import load_trusted
from framework.tasks.task import Task, task_of


def train(opt: Options, *tables: Any) -> State:
    """Do what `moyo train` does with the options `opt`, and return the final state.

    It builds the agent and its environment, game or data set from the options. Each of `tables` is a dict or an object
    whose entries are callbacks of your own.
    """
    task = _job_of_command(opt)
    agent = task.new_agent(opt)
    if view(opt, RunOptions).seeds:
        return seeds.run(agent, opt, built_in=not tables)
    return run_rl(agent, [task.callbacks(agent), *tables], opt)


def _job_of_command(opt: Options) -> Task:
    if use_sample := origin_of(opt).use_sample:
        use_sample(opt)
    return task_of(opt)


def evaluate_checkpoint(path: str | Path, changes: Mapping[str, Any]) -> State:
    agent = load_trusted(path, changes)
    return evaluate(agent, task_of(agent.opt).callbacks(agent), agent.opt)
