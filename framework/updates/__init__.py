"""Update rules, one a file. They are named here as text, so that listing them does not import torch."""

import pkgutil
from typing import TYPE_CHECKING, Any

from framework.config.experience import OfflineOptions
from framework.config.options import Options, view
from framework.errors import UsageError, suggestion

if TYPE_CHECKING:
    from framework.updates.rule import Rule

RULES = {
    "supervised": "supervised:Supervised",
    "q_learning": "q_learning:QLearning",
    "double_q_learning": "q_learning:QLearning",
    "policy_gradient": "policy_gradient:PolicyGradient",
    "actor_critic": "actor_critic:ActorCritic",
    "a3c": "actor_critic:A3C",
    "impala": "impala:Impala",
    "ppo": "ppo:PPO",
    "ddpg": "ddpg:DDPG",
    "td3": "td3:TD3",
    "sac": "sac:SAC",
    "cacla": "cacla:Cacla",
    "alphazero": "alphazero:AlphaZero",
}
OTHER_NAMES = {
    "dqn": "q_learning",
    "double_dqn": "double_q_learning",
    "reinforce": "policy_gradient",
    "a2c": "actor_critic",
}


def rule_name(name: str) -> str:
    name = OTHER_NAMES.get(name.lower(), name.lower())
    if name not in RULES:
        hint = suggestion(name, [*RULES, *OTHER_NAMES]) or f"; use one of {', '.join(RULES)}"
        raise UsageError(f"unknown --optim {name!r}{hint}")
    return name


def find_rule(name: str, on_episodes: bool = False) -> "type[Rule[Any]]":
    """`on_episodes`: the data are recorded episodes of an environment, whose spaces are known."""
    name = rule_name(name)
    place = "cloning:Cloning" if on_episodes and name == "supervised" else RULES[name]
    return pkgutil.resolve_name(f"{__name__}.{place}")


def rule_of(opt: Options) -> "type[Rule[Any]]":
    return find_rule(opt.optim, bool(view(opt, OfflineOptions).minari))
