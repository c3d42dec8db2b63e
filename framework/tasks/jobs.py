"""What `moyo train` and `moyo evaluate` run."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from forward_models.user_code import may_be_same_game
from framework.agent import Agent
from framework.callbacks.state import State
from framework.comm.ranks import silenced
from framework.config.defaults import Data
from framework.config.experience import EnvOptions
from framework.config.options import Options, origin_of, view
from framework.config.run import RunOptions
from framework.engine import seeds
from framework.engine.loop import evaluate, run_rl
from framework.errors import UsageError
from framework.io import checkpoints
from framework.tasks.loading import load_trusted
from framework.tasks.registry import stored_task
from framework.tasks.resolver import Request, Resolver
from framework.tasks.task import Task, task_of


def train(opt: Options, *tables: Any) -> State:
    """Do what `moyo train` does with the options `opt`, and return the final state.

    It builds the agent and its environment, game or data set from the options. Each of `tables` is a dict or an object
    whose entries are callbacks of your own.
    """
    job, own = _job_of_command(opt), view(opt, RunOptions)
    with silenced(own.quiet), ExitStack() as cleanup:
        if own.seeds:
            return seeds.run(job.new_agent(opt), opt, built_in=not tables)
        agent, table = job.agent_and_callbacks(opt, cleanup)
        return run_rl(agent, [table, *tables], opt)


def _job_of_command(opt: Options) -> Task:
    if use_sample := origin_of(opt).use_sample:
        use_sample(opt)
    return task_of(opt)


def agent_to_evaluate(path: str | Path, changes: Mapping[str, Any]) -> Agent:
    saved = checkpoints.load(path, "options")["options"]
    trained = stored_task(saved)
    if saved.get("episodes") == 0:
        changes = {"episodes": EnvOptions.episodes, **changes}
    if "datasource" not in changes or trained.data not in Data.GAMES:
        return load_trusted(path, changes)
    # A network of self-play, as a run on those records would start from it.
    opt = Resolver(Request([], {**changes, "init_from": str(path)})).options()
    played, held = saved.get("game"), task_of(opt).game_name(opt)
    is_another = played is not None and not may_be_same_game(played, held)
    if task_of(opt).options_class is not trained.options_class or is_another:
        raise UsageError(f"{path} does not play the game of the data set {opt.datasource}, which is {held}")
    agent = task_of(opt).new_agent(opt)
    agent.load(path)
    return agent


def evaluate_agent(agent: Agent, *tables: Any) -> State:
    return evaluate(agent, [task_of(agent.opt).callbacks(agent), *tables], agent.opt)


def evaluate_checkpoint(path: str | Path, changes: Mapping[str, Any]) -> State:
    return evaluate_agent(agent_to_evaluate(path, changes))
