"""The built-in job for recorded Go."""

import shlex
from typing import Any

from bundles import Bundle
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from forward_models.go import FMGo
from forward_models.go.model import board_size
from framework.agent import Agent
from framework.config.options import Options
from framework.errors import UsageError
from framework.tasks.go.options import SAMPLE_DIR


def open_games(opt: Options, partition: str) -> IndexedDataset:
    dataset = IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir)
    if board_size(dataset) != opt.board_size:
        raise UsageError(f"{dataset} has boards of {board_size(dataset)} lines, but the run is for {opt.board_size}")
    return dataset


def new_agent(opt: Any) -> Agent:
    if opt.actor != "policy":
        raise UsageError(f"Go records train a policy, so --actor {opt.actor} cannot be used with them")
    model, crits = build_policy_model(opt)
    return Agent(Bundle({",".join(crits): model}, crits), opt)


def callbacks(agent: Agent) -> dict[str, Any]:
    opt: Any = agent.opt
    planes = (opt.num_planes, opt.board_size, opt.board_size)
    if (trained_on := agent.actor.observation_shape) not in (None, planes):
        raise UsageError(f"the checkpoint takes inputs of shape {trained_on}, but these Go planes have {planes}")
    return {
        "forward_model_init": lambda partition: open_games(opt, partition),
        "forward_model_generator": lambda dataset, partition: FMGo(dataset, partition, opt),
    }


def introduction(opt: Options) -> str:
    train, test = (len(open_games(opt, partition)) for partition in ("train", "test"))
    games = f"{train:,} training and {test:,} test games"
    if opt.dataset_dir != SAMPLE_DIR:
        return f"Training {opt.model_name} on {opt.datasource} in {shlex.quote(opt.dataset_dir)}: {games}."
    return (
        f"Training {opt.model_name} on the shipped sample of professional games: {games}.\n"
        "To use your own, run `moyo index FOLDER_OR_ARCHIVE... --datasource NAME`, then add `--datasource NAME` here."
    )
