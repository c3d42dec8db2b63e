"""The built-in job for self-play without search, in a game or in an environment whose agents take turns."""

from functools import partial
from typing import TYPE_CHECKING

from forward_models.games.names import BUILT_IN
from framework.config.defaults import Data, Fact, Values
from framework.config.experience import NetworkOptions
from framework.config.games import GameInputOptions, GameOptions, TurnOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.games.self_play import Games
from framework.updates import rules_for

if TYPE_CHECKING:
    from forward_models.games.base import BatchedGame

# It acts in float32, and must learn about the policy that acted.
DEFAULTS = {
    **{"simulations": 0, "num_forward_models": 256, "episodes": 1000, "gamma": 1.0, "bfloat16": False},
    **{"total_steps": 2_000_000, "epoch_size": 500_000},
}


class PolicyGames(Games):
    name = "game_policy"
    title = "self-play without search"
    data = Data.POLICY_PLAY
    groups: tuple[type, ...] = (GameOptions, TurnOptions, GameInputOptions, NetworkOptions)
    usual_rule = "ppo"
    ruled_out: tuple[Fact, ...] = (Fact.CONTINUOUS, Fact.SEVERAL_AGENTS)

    def is_named(self, asked: Values) -> bool:
        if not asked.get("game"):
            return False
        if asked.get("optim"):
            return asked["optim"] in rules_for(self.data)
        if asked["game"] in BUILT_IN:  # and --help need not wait for their modules
            return False
        from forward_models.games.make import is_hidden

        return is_hidden(asked["game"])

    def defaults(self, asked: Values) -> Values:
        return DEFAULTS

    def completed(self, values: Values) -> Values:
        if values["game"] and (values.get("env") or values.get("env_kwargs")):
            raise UsageError("--game excludes --env and --env_kwargs")
        return super().completed(values)

    def describe(self, opt: Options) -> str:
        return f"self-play in {self.game_title(opt)}, without search"

    def game_title(self, opt: Options) -> str:
        return self.game_name(opt) or super().game_title(opt)

    def game_name(self, opt: Options) -> str | None:
        return super().game_name(opt) or view(opt, TurnOptions).env

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.envs.make import make_env
        from forward_models.games.make import as_game

        if not (env := view(opt, TurnOptions).env):
            return super().game(opt)
        make = partial(make_env, env, opt.env_kwargs)
        return as_game(make(), make=make)
