"""Opens a checkpoint as an Agent."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from bundles import Bundle
from bundles.blueprints import build
from framework.agent import EXPORTED, Agent
from framework.config.experience import NetworkOptions
from framework.config.flags import Trait
from framework.config.options import Options, names_with, view
from framework.errors import UsageError
from framework.io import checkpoints
from framework.tasks.option_sources import require_named
from framework.tasks.resolver import restore_options
from framework.tasks.task import task_of

MAKE_MODELS = ("model_name", "encoder")


def load_agent(path: str | Path, bundle: Bundle | None = None, **options: Any) -> Agent:
    """Return the agent in the checkpoint `path`. A run folder stands for its best checkpoint.

    Moyo rebuilds its own networks. For yours, pass them as `bundle`, whose weights are then replaced. Other keywords
    override the saved options, as in `device="cpu"`.
    """
    saved = checkpoints.load(path, *EXPORTED)
    opt = restore_options(saved["options"], options)
    task = task_of(opt)
    with torch.random.fork_rng(devices=[]):  # weights that are about to be replaced should not use up random numbers
        if bundle is None and options.keys() & set(MAKE_MODELS):
            require_named(vars(opt), options, names_with(opt, Trait.CODE | Trait.NETWORK))
            bundle = task.named_bundle(opt, saved)
        elif bundle is None:
            bundle = Bundle(_rebuild(saved["models"], opt), task.criteria(opt, saved["models"]))
        agent = Agent(bundle, opt)
    agent.restore(saved)
    return agent


def load_trusted(
    path: str | Path, changes: Mapping[str, Any], bundle: Bundle | None = None, replaced: Iterable[str] = ()
) -> Agent:
    """For a command that is about to run the code that the checkpoint's options may name, unless `replaced`."""
    agent = load_agent(path, bundle, **changes)
    require_named(vars(agent.opt), changes, set(names_with(agent.opt, Trait.CODE)) - {*MAKE_MODELS, *replaced})
    return agent


def _rebuild(models: Mapping[str, Any], opt: Options) -> dict[str, torch.nn.Module]:
    for key, model in models.items():
        if model["blueprint"] is None:
            name, encoder = view(opt, NetworkOptions).model_name, view(opt, NetworkOptions).encoder
            name = name if ":" in (name or "") else "module:function"
            remedy = f"--encoder {encoder} (encoder= in a script)" if encoder else f"--model_name {name}"
            raise UsageError(
                f"model {key!r} is not a built-in network: pass bundle= to load_agent, or {remedy} to the command"
            )
    return {key: build(**model["blueprint"]) for key, model in models.items()}
