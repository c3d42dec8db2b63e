"""Opens a checkpoint as an Agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from bundles import Bundle
from bundles.blueprints import build
from bundles.go.policy import default_crits
from forward_models import spaces
from framework.agent import EXPORTED, Agent
from framework.errors import UsageError
from framework.io import checkpoints
from framework.tasks import control
from framework.tasks.go.options import GoView
from framework.tasks.parsing import require_named, restore_options
from framework.tasks.registry import task_of


def load_agent(path: str | Path, bundle: Bundle | None = None, **options: Any) -> Agent:
    """The agent in a checkpoint or, given a run folder, in its best one.

    Built-in networks rebuild themselves; your own need `bundle`, whose weights are replaced. Keywords change
    options, as in `device="cpu"`.
    """
    saved = checkpoints.load(path, *EXPORTED)
    opt = restore_options(saved["options"], options)
    with torch.random.fork_rng(devices=[]):  # weights that are about to be replaced should not use up random numbers
        if bundle is None and "model_name" in options:
            bundle = _named_bundle(saved, opt, options)
        agent = Agent(_rebuild(saved["models"], opt) if bundle is None else bundle, opt)
    agent.restore(saved)
    return agent


def load_trusted(path: str | Path, changes: Mapping[str, Any], *code_flags: str) -> Agent:
    """For a command that is about to run the code that these flags may name."""
    agent = load_agent(path, **changes)
    require_named(vars(agent.opt), changes, *code_flags)
    return agent


def _named_bundle(saved: Mapping[str, Any], opt: Any, given: Mapping[str, Any]) -> Bundle:
    if isinstance(opt, GoView):
        require_named(saved["options"], given, "feature_type")
        return task_of(opt).new_agent(opt).bundle
    made = control.new_bundle(opt, *map(spaces.rebuild, saved["actor"]["spaces"]))
    return Bundle({key: model for key, model in made.models.items() if key in saved["models"]} or made.models)


def _rebuild(models: Mapping[str, Any], opt: Any) -> Bundle:
    for key, model in models.items():
        if model["blueprint"] is None:
            name = opt.built_in("model_name") or ""
            raise UsageError(
                f"model {key!r} is not a built-in network: pass bundle= to load_agent, or "
                f"--model_name {name if ':' in name else 'module:function'} to the command"
            )
    plays_go = any(key.startswith("policy") and models[key]["blueprint"]["network"].startswith("go.") for key in models)
    built = {key: build(**model["blueprint"]) for key, model in models.items()}
    return Bundle(built, default_crits(opt) if plays_go else None)
