"""The built-in job for environments."""

from contextlib import closing
from functools import partial
from typing import Any

import torch
from gymnasium import Space
from gymnasium.vector import VectorEnv

from bundles import Bundle
from bundles.control import Networks
from forward_models.envs.make import make_env
from forward_models.envs.single import as_env
from forward_models.spaces import space_tree
from forward_models.user_code import import_named
from framework.acting.action_codec import codec_for
from framework.agent import Agent, Update
from framework.comm.ranks import own_rank
from framework.config.options import Options
from framework.errors import UsageError, require_extra
from framework.io import checkpoints
from framework.updates import rule_of


def make_agent(env: Any, opt: Options, *, bundle: Bundle | None = None, optim: Update | None = None) -> Agent:
    """An agent for an environment, or for the id of one, with the default Bundle of `--optim` unless given another."""
    if opt.optim == "supervised":
        raise UsageError('make_agent needs a rule for environments, as in parse_options(optim="ppo")')
    if isinstance(env, str):
        with closing(as_simulator(make_env(env, opt.env_kwargs))) as made:
            return make_agent(made, opt, bundle=bundle, optim=optim)
    env = as_simulator(env)
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    spaces = getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space")
    agent = Agent(new_bundle(opt, *spaces) if bundle is None else bundle, opt, optim)
    agent.actor.bind(*spaces)
    return agent


def as_simulator(env: Any) -> Any:
    return env if isinstance(env, VectorEnv) else as_env(env)


def new_bundle(opt: Any, observation_space: Space, action_space: Space) -> Bundle:
    space_tree(observation_space)  # these two refuse a space that no network could be built for
    codec_for(action_space, torch.device("cpu"))
    if opt.model_name is None:
        return Bundle(rule_of(opt).models(Networks(observation_space, action_space, opt), opt))
    function = import_named(opt.model_name, "--model_name", "opt", "observation_space", "action_space")
    made = function(opt, observation_space, action_space)
    return made if isinstance(made, Bundle) else Bundle(made)


def new_agent(opt: Options) -> Agent:
    agent = make_agent(_env_name(opt), opt)
    if opt.init_from and not opt.resume and not own_rank():
        saved = checkpoints.load(opt.init_from, "options", "models")
        cloned_for = saved["options"].get("clone_for")
        if cloned_for and not agent.actor.units.discrete and not agent.bundle.fits("policy", saved["models"]["policy"]):
            raise UsageError(
                f"{opt.init_from} was cloned with --clone_for {cloned_for}, and does not fit this policy of {opt.optim}"
            )
    return agent


def _env_name(opt: Options) -> str:
    if not opt.env:
        raise UsageError(f"--optim {opt.optim} needs an environment, such as --env CartPole-v1")
    return opt.env


def _generate(name: str, kwargs: dict[str, Any], limit: int | None, context: None, partition: str) -> Any:
    return make_env(name, kwargs, limit)


def callbacks(agent: Agent) -> dict[str, Any]:
    opt = agent.opt
    kwargs = dict(opt.env_kwargs)
    if opt.render and opt.video:
        raise UsageError("--render and --video exclude each other")
    if opt.render or opt.video:
        if ":" not in _env_name(opt):
            require_extra("video", "--render" if opt.render else "--video", "pygame")
        kwargs["render_mode"] = "human" if opt.render else "rgb_array"
    return {"forward_model_generator": partial(_generate, _env_name(opt), kwargs, opt.max_episode_steps)}


def introduction(opt: Options) -> str:
    return f"Training {opt.optim} on {_env_name(opt)}."
