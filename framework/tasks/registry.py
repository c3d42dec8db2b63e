"""The built-in jobs, and which flags each has. This module stays free of torch, for `--help`."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from framework.config.experience import ControlOptions, EnvOptions, NetworkOptions, RecordOptions, WorkerOptions
from framework.config.flags import flag
from framework.config.options import DeviceOptions, EpochOptions, OptimizerOptions, Options, RunOptions
from framework.tasks import recipes
from framework.tasks.go.options import GoOptions, GoRecordOptions, SelfPlayOptions
from framework.updates import RULES, find_rule

COMMON = (RunOptions, DeviceOptions, EpochOptions, OptimizerOptions)


@dataclass
class OfflineOptions:
    """Recorded episodes."""

    minari: tuple[str, ...] = flag((), "learn from these local Minari data sets")


@dataclass(frozen=True)
class Kind:
    module: str  # of this package; it has new_agent, callbacks and introduction
    rules: tuple[str, ...]
    groups: tuple[type, ...]
    inherited: tuple[str, ...]  # from the checkpoint of --init_from, so that its models fit
    switch: str | None = None  # the flag that chooses it
    unused: tuple[str, ...] = ()  # flags of its groups and rules that keep their defaults

    def groups_of(self, rule: str) -> tuple[type, ...]:
        if self is GO:  # so that --help need not import the rule
            return (*COMMON, *self.groups)
        return (*COMMON, *self.groups, *find_rule(rule, self is OFFLINE).settings)

    def defaults(self, rule: str, env: str | None, recipe: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Layers of values, each beating the one before."""
        if self is GO:
            return [recipe or recipes.RECIPES["small"]]
        layers = [recipes.ON_ENVIRONMENTS, find_rule(rule, self is OFFLINE).defaults]
        if self is CONTROL:
            return [*layers, recipe or recipes.BY_TASK.get((env or "", rule), {})]
        tuned = recipes.OFFLINE if self is OFFLINE else recipes.SELF_PLAY
        return [*layers, tuned["any"], tuned.get(rule, {}), recipe]


_GO_NETWORK = ("feature_type", "userank", "with_value", "nstep", "with_passes", "model_name", "blocks", "channels")
_NETWORK = ("hidden_sizes", "activation", "shared_model", "model_name")
GO = Kind("go.records", ("supervised",), (RecordOptions, GoRecordOptions, GoOptions), _GO_NETWORK)
CONTROL = Kind("control", tuple(RULES)[1:], (EnvOptions, ControlOptions, NetworkOptions, WorkerOptions), _NETWORK)
SELF_PLAY = Kind(
    "go.self_play",
    ("ppo", "policy_gradient", "actor_critic"),
    (SelfPlayOptions, GoOptions, EnvOptions, ControlOptions),
    (*_GO_NETWORK, "board_size"),
    "self_play",
    (
        *("env", "env_kwargs", "nprocess", "nthread", "max_episode_steps", "info_keys", "csv", "video", "render"),
        *("record", "normalize_obs", "normalize_reward", "shared_model"),
    ),
)
OFFLINE = Kind(
    "offline",
    ("supervised", "q_learning", "double_q_learning", "ddpg", "td3", "sac"),
    (OfflineOptions, EnvOptions, ControlOptions, NetworkOptions),
    _NETWORK,
    "minari",
    (
        *("replay_capacity", "warmup", "opt_interval", "updates_per_opt"),
        *("eps", "eps_start", "eps_fraction", "action_noise", "T"),
    ),
)
KINDS = (GO, CONTROL, SELF_PLAY, OFFLINE)


def kind_of(values: Mapping[str, Any]) -> Kind:
    chosen = [kind for kind in KINDS if kind.switch and values.get(kind.switch)]
    return chosen[0] if chosen else GO if values["optim"] == "supervised" else CONTROL


def task_of(opt: Options) -> Any:
    """The job's module, imported on demand: Go brings in numba."""
    return importlib.import_module(f"{__package__}.{kind_of(vars(opt)).module}")
