"""Update rules, one a file. They are named here as text, so that listing them does not import torch."""

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from framework.config import rules
from framework.config.experience import OfflineOptions, RecordOptions
from framework.config.games import AlphaZeroOptions
from framework.config.options import Options, view
from framework.errors import UsageError, suggestion
from framework.updates import defaults

if TYPE_CHECKING:
    from framework.updates.rule import Rule


class Entry(NamedTuple):
    """What is known of a rule without importing it."""

    place: str
    options: type
    defaults: Mapping[str, Any]
    robust: Mapping[str, Any] = {}  # the defaults that a recipe replaces
    continuous: Mapping[str, Any] = {}  # changes to those for a Box of actions
    multi_agent: Mapping[str, Any] = {}  # further changes for several agents


_Q = "q_learning:QLearning", rules.QOptions, defaults.Q_LEARNING, defaults.ROBUST_Q
_ACTOR_CRITIC = "actor_critic:ActorCritic", rules.AdvantageOptions
RULES = {
    "supervised": Entry("supervised:Supervised", RecordOptions, {}),
    "q_learning": Entry(*_Q),
    "double_q_learning": Entry(*_Q),
    "policy_gradient": Entry("policy_gradient:PolicyGradient", rules.ReinforceOptions, defaults.POLICY_GRADIENT),
    "actor_critic": Entry(*_ACTOR_CRITIC, defaults.ACTOR_CRITIC),
    "a3c": Entry(*_ACTOR_CRITIC, defaults.ASYNCHRONOUS),
    "impala": Entry("impala:Impala", rules.ImpalaOptions, defaults.ASYNCHRONOUS),
    "ppo": Entry(
        "ppo:PPO",
        rules.PPOOptions,
        defaults.PPO,
        defaults.ROBUST_PPO,
        defaults.CONTINUOUS_PPO,
        defaults.MULTI_AGENT_PPO,
    ),
    "ddpg": Entry("ddpg:DDPG", rules.DeterministicOptions, defaults.DETERMINISTIC, defaults.ROBUST_DETERMINISTIC),
    "td3": Entry("td3:TD3", rules.TD3Options, defaults.DETERMINISTIC, defaults.ROBUST_DETERMINISTIC),
    "sac": Entry("sac:SAC", rules.SACOptions, defaults.DETERMINISTIC, defaults.ROBUST_SAC),
    "cacla": Entry("cacla:Cacla", rules.CaclaOptions, defaults.CACLA),
    "alphazero": Entry("alphazero:AlphaZero", AlphaZeroOptions, defaults.ALPHAZERO),
}
CLONING = Entry("cloning:Cloning", rules.CloningOptions, {})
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


def rule_entry(name: str, on_episodes: bool = False) -> Entry:
    """`on_episodes`: the data are recorded episodes of an environment, whose spaces are known."""
    name = rule_name(name)
    return CLONING if on_episodes and name == "supervised" else RULES[name]


def rule_of(opt: Options) -> "type[Rule[Any]]":
    entry = rule_entry(opt.optim, bool(view(opt, OfflineOptions).minari))
    return pkgutil.resolve_name(f"{__name__}.{entry.place}")
