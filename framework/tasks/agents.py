"""Makes an agent for an environment or a game."""

from contextlib import closing
from typing import Any

from bundles import Bundle
from forward_models.envs.atari import preprocessed_if_bare
from forward_models.envs.global_state import WithState
from forward_models.envs.make import make_env
from forward_models.games.make import as_game, is_game
from forward_models.games.turns import with_turns
from framework.agent import Agent, Update
from framework.config import settle
from framework.config.defaults import Fact
from framework.config.experience import EnvOptions, NetworkOptions
from framework.config.games import GameInputOptions
from framework.config.options import Options, origin_of, view
from framework.errors import UsageError
from framework.streams.environments import as_simulator, facts_of, spaces_of, time_limit_of
from framework.tasks.games.networks import new_game_bundle, with_crits
from framework.tasks.networks import new_bundle
from framework.tasks.task import task_of
from framework.updates import rule_of


def _made(name: str, opt: Options) -> Any:
    env = make_env(name, opt.env_kwargs, None, view(opt, EnvOptions).atari)
    return env if with_turns(env) is not None or view(opt, NetworkOptions).critic_state else as_simulator(env)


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
    if is_game(env) and (use_self_play := origin_of(opt).use_self_play):
        use_self_play(opt)
    plays = task_of(opt).takes_any_game
    if opt.optim == "supervised" and not plays:
        raise UsageError(
            'make_agent needs an algorithm for environments, as in parse_options(optim="ppo"), '
            "or the records of a game other than Go"
        )
    if isinstance(env, str) and not plays:
        with closing(_made(env, opt)) as made:
            return make_agent(made, opt, bundle=bundle, optim=optim, optimizer=optimizer, scheduler=scheduler)
    if bundle is not None and view(opt, NetworkOptions).encoder:
        raise UsageError("--encoder is a part of the default networks, so it cannot be used with bundle=")
    if view(opt, EnvOptions).atari:
        env = preprocessed_if_bare(env)
    if view(opt, NetworkOptions).critic_state:
        env = WithState(env)
    env = as_game(env, view(opt, GameInputOptions).flat_cells) if plays else as_simulator(env)
    if plays and view(opt, GameInputOptions).userank and not env.takes_ranks:
        raise UsageError(f"--userank needs a game with an input for the ratings, and {env.name} has none")
    spaces, facts = spaces_of(env), facts_of(env, opt)
    settle.fill_defaults(opt, {**facts, Fact.OWN_RULE: optim is not None})
    if bundle is None:
        bundle = new_game_bundle(opt, *spaces, env) if plays else new_bundle(opt, *spaces)
    agent = Agent(with_crits(bundle, opt) if plays else bundle, opt, optim, optimizer=optimizer, scheduler=scheduler)
    if opt.sampling != "replay" and rule_of(opt).stream != "episodes" and not plays:
        agent.time_limit = time_limit_of(env, opt)
    agent.settle(facts)
    agent.actor.bind(*spaces)
    agent.actor.masked = True if plays else agent.actor.masked
    return agent
