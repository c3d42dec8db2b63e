"""Makes an agent for an environment."""

from contextlib import closing
from typing import Any

import torch
from gymnasium import Space
from gymnasium.vector import VectorEnv

from bundles import Bundle
from bundles.control import Networks
from forward_models.envs.make import make_env
from forward_models.envs.plain import as_env
from forward_models.spaces import space_tree
from forward_models.user_code import import_named
from framework.acting.action_codec import codec_for
from framework.agent import Agent, Update
from framework.config.options import Options
from framework.errors import UsageError
from framework.updates import rule_of


def make_agent(env: Any, opt: Options, *, bundle: Bundle | None = None, optim: Update | None = None) -> Agent:
    """An agent for an environment, or for the id of one, with the default Bundle of `--optim` unless given another."""
    if opt.optim == "supervised":
        raise UsageError('make_agent needs a rule for environments, as in parse_options(optim="ppo")')
    if isinstance(env, str):
        with closing(_as_simulator(make_env(env, opt.env_kwargs))) as made:
            return make_agent(made, opt, bundle=bundle, optim=optim)
    env = _as_simulator(env)
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    spaces = getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space")
    agent = Agent(new_bundle(opt, *spaces) if bundle is None else bundle, opt, optim)
    agent.actor.bind(*spaces)
    return agent


def _as_simulator(env: Any) -> Any:
    return env if isinstance(env, VectorEnv) else as_env(env)


def new_bundle(opt: Options, observation_space: Space, action_space: Space) -> Bundle:
    space_tree(observation_space)  # these two refuse a space that no network could be built for
    codec_for(action_space, torch.device("cpu"))
    if opt.model_name is None:
        return Bundle(rule_of(opt).models(Networks(observation_space, action_space, opt), opt))
    function = import_named(opt.model_name, "--model_name", "opt", "observation_space", "action_space")
    made = function(opt, observation_space, action_space)
    return made if isinstance(made, Bundle) else Bundle(made)
