"""Makes an agent for an environment or a game."""

from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from gymnasium import Space
from gymnasium.vector.utils import batch_space

from bundles import Bundle
from bundles.control import Networks, OwnEncoder
from bundles.games import game_network
from forward_models.envs.atari import preprocessed_if_bare
from forward_models.envs.make import make_env
from forward_models.games.make import as_game
from forward_models.spaces import space_tree
from forward_models.user_code import import_named
from framework.acting.action_codec import codec_for
from framework.agent import Agent, Update
from framework.config import settle
from framework.config.experience import EnvOptions, NetworkOptions
from framework.config.games import GameOptions
from framework.config.options import Options, view
from framework.config.run import DeviceOptions
from framework.errors import UsageError
from framework.io.tensors import as_tensors
from framework.streams.environments import as_simulator, facts_of, spaces_of
from framework.updates import rule_of


def make_agent(
    env: Any,
    opt: Options,
    *,
    bundle: Bundle | None = None,
    optim: Update | None = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> Agent:
    """Make an agent for `env`, which is an environment, a game or the name of one.

    Without `bundle`, it gets the default networks of the algorithm in `opt`, built to fit the spaces. `optim`,
    `optimizer` and `scheduler` are those of `Agent`.
    """
    if opt.optim == "supervised":
        raise UsageError('make_agent needs an algorithm for environments, as in parse_options(optim="ppo")')
    plays = rule_of(opt).stream == "self_play"
    if isinstance(env, str) and not plays:
        with closing(as_simulator(make_env(env, opt.env_kwargs, None, view(opt, EnvOptions).atari))) as made:
            return make_agent(made, opt, bundle=bundle, optim=optim, optimizer=optimizer, scheduler=scheduler)
    if bundle is not None and view(opt, NetworkOptions).encoder:
        raise UsageError("--encoder is a part of the default networks, so it cannot be used with bundle=")
    if view(opt, EnvOptions).atari:
        env = preprocessed_if_bare(env)
    env = as_game(env, view(opt, GameOptions).flat_cells) if plays else as_simulator(env)
    spaces, facts = spaces_of(env), facts_of(env)
    settle.fill_defaults(opt, facts)
    if bundle is None:
        bundle = (new_game_bundle if plays else new_bundle)(opt, *spaces)
    agent = Agent(bundle, opt, optim, optimizer=optimizer, scheduler=scheduler)
    if opt.sampling != "replay" and rule_of(opt).stream != "episodes" and not plays:
        declared = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        agent.time_limit = view(opt, EnvOptions).max_episode_steps or declared or 0
    agent.settle(facts)
    agent.actor.bind(*spaces)
    return agent


def new_game_bundle(opt: Options, observation_space: Any, action_space: Any) -> Bundle:
    if view(opt, NetworkOptions).encoder or ":" in (opt.model_name or ""):
        return new_bundle(opt, observation_space, action_space)
    bfloat16 = view(opt, DeviceOptions).bfloat16
    return Bundle(
        {"policy,value": game_network(opt.model_name, observation_space.shape, int(action_space.n), bfloat16)}
    )


def new_bundle(opt: Options, observation_space: Space, action_space: Space) -> Bundle:
    space_tree(observation_space)  # these two refuse a space that no network could be built for
    codec_for(action_space, torch.device("cpu"))
    encoder = view(opt, NetworkOptions).encoder
    if opt.model_name is None:
        make = partial(_own_encoder, encoder, opt, observation_space) if encoder else None
        return Bundle(rule_of(opt).models(Networks(observation_space, action_space, opt, make), opt))
    if encoder:
        raise UsageError("--encoder is a part of the default networks, so it cannot be used with --model_name")
    function = import_named(opt.model_name, "--model_name", "opt", "observation_space", "action_space")
    made = function(opt, observation_space, action_space)
    return made if isinstance(made, Bundle) else Bundle(made)


def _own_encoder(name: str, opt: Options, observation_space: Space) -> OwnEncoder:
    (examples := batch_space(deepcopy(observation_space), 2)).seed(0)
    module = import_named(name, "--encoder", "opt", "observation_space")(opt, observation_space)
    return OwnEncoder(module, as_tensors(examples.sample()))
