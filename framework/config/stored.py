"""Options as checkpoints and run folders keep them, and `upgrade`, which reads those of every earlier release."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from framework.config import stored_pool
from framework.config.defaults import Values
from framework.config.flags import Trait
from framework.config.options import Options, chosen, names_with, origin_of

ORIGIN = "moyo-run"  # the key of what is stored beside the values; no flag can have this name
RENAMED = "own_{}"  # a script's flag whose name Moyo has taken since


def stored(opt: Options) -> dict[str, Any]:
    origin = {
        "job": origin_of(opt).job.name,
        "script_flags": names_with(opt, Trait.SCRIPT),
        "unchosen": [name for name in names_with(opt, Trait.SOFT) if not chosen(opt, name)],
    }
    return opt.portable() | {ORIGIN: origin}


def values_of(saved: Values) -> dict[str, Any]:
    return {name: value for name, value in saved.items() if name != ORIGIN}


class _Added(NamedTuple):
    """Flags that these jobs or algorithms have gained, and the values under which a run does what it did before."""

    to: str
    values: Values


_REPLAY = "q_learning double_q_learning ddpg td3 sac cacla"
_ADVANTAGE = "actor_critic a3c impala ppo"
_EVERY_JOB = "go_records own_data own_data_set self_play go_game game minari environment"
# A new flag needs a row here: the tests of the stored runs fail without one.
_SINCE_0_1_0 = (
    _Added(_EVERY_JOB, {"seeds": None, "tracker": None, "patience": None, "accumulate": 1, "ema": None}),
    _Added("minari environment", {"bfloat16": None, "encoder": None}),
    _Added("self_play minari environment", {"vector_env": False, "atari": False}),
    _Added("go_records self_play", {"all_ranks": False, "with_ownership": False, "ownership_weight": 1.0}),
    _Added("go_records", {"player": None}),
    _Added(_REPLAY, {"eps_repeat": 1, "normalize_reward": False, "normalize_interval": 0}),
    _Added(_REPLAY, {"prioritized": False, "priority_exponent": 0.6, "importance_exponent": 0.4}),
    _Added(_REPLAY, {"her": False, "her_share": 0.8}),
    _Added("q_learning double_q_learning", {"dueling": False, "layer_norm": False}),
    _Added("sac", {"initial_temperature": 1.0}),
    _Added(_ADVANTAGE, {"initial_std": 1.0, "recurrent": None}),
    _Added("ppo", {"sequence_length": 32}),
)
_SINCE_0_2_0 = (
    _Added(_EVERY_JOB, {"print_config": False, "quiet": False}),
    _Added("minari environment", {"test_env": None, "test_env_kwargs": {}}),
    _Added("minari environment game", {"actor_keys": [], "critic_state": False}),
    _Added(_REPLAY, {"prefill": [], "prefill_share": 0.5, "eps_if_sparse": False}),
    _Added("td3 sac", {"bc_fade": 0, "critic": "plain"}),
    _Added("sac", {"policy_delay": 1, "bc_weight": 0.0}),
    _Added("ppo", {"target_kl": None}),
    _Added("self_play minari environment", {"replace": False}),
    _Added("game", {"flat_cells": True, "userank": False}),
    _Added("game go_game", {"keep_games": 0.0}),
    _Added("go_records go_game self_play", {"freeze": 0.0, "with_rank_gap": False}),
    _Added("go_records", {"vary_komi": False}),
    _Added("go_records game_records", {"teacher": None, "teacher_policy": 0.5, "teacher_value": 1.0}),
    _Added("go_records game_records", {"teacher_every": 1, "teacher_outputs": None, "teacher_code": []}),
    _Added("go_records", {"game": "go", "mix": [], "min_time": None}),
)
# The earliest files lack these too.
_OF_0_1_0 = (
    _Added(_EVERY_JOB, {"compile": False, "cuda_graphs": False, "optimizer_eps": None}),
    _Added("go_records", {"with_value": False, "value_weight": 0.25, "channels_last": True}),
    _Added("environment", {"record": None}),
    _Added(f"{_ADVANTAGE} ddpg td3 sac cacla", {"critic_warmup": 0}),
    _Added("td3", {"bc_weight": 0.0}),
)
# Up to 0.2.0, a script could also hide these with flags of its own.
_HIDDEN = (
    _Added("go_records own_data own_data_set self_play go_game game", {"bfloat16": None}),
    _Added("go_game", {"all_ranks": False, "with_ownership": False, "ownership_weight": 1.0}),
    _Added("go_game game", {"game": None}),
    _Added("game", {"encoder": None}),
)
# Up to 0.2.0, a run on a script's own data had the flags of Go as well, with these values.
_UNUSED_GO: Values = {
    **{"datasource": "moyo_sample", "dataset_dir": None, "data_augmentation": True, "player": None},
    **{"value_weight": 0.25, "board_size": 19, "feature_type": "extended", "userank": False, "all_ranks": False},
    **{"nstep": 1, "with_passes": False, "with_value": False, "with_ownership": False, "ownership_weight": 1.0},
    **{"model_name": "resnet-3x32", "blocks": None, "channels": None, "channels_last": True},
}
# Those releases did not note what the user had chosen. These values are taken for defaults, and so is any of the rest.
_PLAIN_OPTIMIZER: Values = {"optimizer": "adam", "alpha": 1e-3, "weight_decay": 0, "momentum": 0, "optimizer_eps": None}
_COLOUR_CHANNELS = 4  # an input with no more is a picture, even if it has the size of a board
_UNCHOSEN = ("schedule", "batchsize", "nthread", "num_forward_models")


def upgrade(saved: Values, header: Mapping[str, str], first_seed: Values | None = None) -> dict[str, Any]:
    """Stored options in today's form. `header` is the metadata of their checkpoint, and empty if there is none.

    `first_seed` has the options of a run under `--seeds`, if these are its parent's.
    """
    if ORIGIN in saved:
        rows = [row for row in _SINCE_0_2_0 if {saved[ORIGIN]["job"], saved["optim"]} & set(row.to.split())]
        return {name: value for row in rows for name, value in row.values.items()} | dict(saved)
    values = {name: value for name, value in saved.items() if name != "value_by_default"}
    for name in values.pop("unchosen flags", ()):  # each seed found the final values of these for itself
        values[name] = (first_seed or values)[name]
    listed = json.loads(header.get("script_flags", "[]"))
    job = _job({name: value for name, value in values.items() if name not in listed}, header)

    def implied(*rows: _Added) -> dict[str, Any]:
        fitting = (row for row in rows if {job, values["optim"]} & set(row.to.split()))
        return {name: value for row in fitting for name, value in row.values.items()}

    # 0.1.0 did not list a script's flags, but one that is newer than the file can be no other.
    of_0_1_0 = header and "script_flags" not in header
    own = {*listed, *implied(*_SINCE_0_2_0), *(implied(*_SINCE_0_1_0) if of_0_1_0 else ())} & values.keys()
    missing = implied(*_OF_0_1_0, *_SINCE_0_1_0, *_HIDDEN, *_SINCE_0_2_0)
    values = {RENAMED.format(name) if name in own & missing.keys() else name: value for name, value in values.items()}
    if job == "own_data":
        values = {
            name: value for name, value in values.items() if name in own or (name, value) not in _UNUSED_GO.items()
        }
    if job == "own_data_set":  # a recipe of Go gave these values, which nothing used
        unused = _UNUSED_GO.keys() - {"datasource", "dataset_dir", *own}
        values = {name: value for name, value in values.items() if name not in unused}
    values = values | {name: value for name, value in missing.items() if name not in values}
    unchosen = [*_UNCHOSEN, *(name for name, value in _PLAIN_OPTIMIZER.items() if values[name] == value)]
    script_flags = sorted(RENAMED.format(name) if name in missing else name for name in own)
    origin = {"job": job, "script_flags": script_flags, "unchosen": unchosen}
    if job == "self_play":
        return stored_pool.upgraded_options(values) | {
            ORIGIN: origin | {"job": "go_policy", stored_pool.HAD_POOL: True}
        }
    return values | {ORIGIN: origin}


def _job(values: Values, header: Mapping[str, str]) -> str:
    if values.get("self_play"):
        return "self_play"
    if values.get("minari"):
        return "minari"
    if values["optim"] == "alphazero":
        return "go_game" if values.get("game") == "go" else "game"
    if values["optim"] != "supervised":
        return "environment"
    if "actor" not in header:
        return "go_records"
    shape = dict(json.loads(header["actor"])["dict"])["observation_shape"]
    planes, *board = shape["tuple"] if shape and shape["tuple"] else [0]
    if board == [values["board_size"]] * 2 and planes > _COLOUR_CHANNELS:
        return "go_records"
    return "own_data" if values["datasource"] == _UNUSED_GO["datasource"] else "own_data_set"
