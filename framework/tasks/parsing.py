"""Builds `opt` from defaults, a recipe, a script's keywords, a config file and flags, each beating the one before."""

import dataclasses
import shlex
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from framework.errors import UsageError
from framework.flags import ALIASES, Flag, Parser, flag_name, flags_of, unknown_argument
from framework.options import (
    BUDGETS,
    CODE_FLAGS,
    PER_COMMAND,
    EpochOptions,
    OptimizerOptions,
    Options,
    RecordOptions,
    RunOptions,
)
from framework.recorders.folder import existing_run, has_begun, named_folder, read_options, refuse_changes
from framework.sampling.settings import ControlOptions, EnvOptions, WorkerOptions
from framework.tasks.go_options import SAMPLE, GoOptions, go_view
from framework.tasks.recipes import default_recipe, go_recipe, named_recipe
from framework.updates import RULES, find_rule, rule_name

COMMON = (RunOptions, EpochOptions, OptimizerOptions)
# Giving one flag of such a set replaces the defaults of all of it.
ALTERNATIVES = (BUDGETS, ("tau", "target_interval"))
ON_ENVIRONMENTS = {"sampling": "random", "nthread": 0}


def parse_options(argv: Sequence[str] | None = None, *, extra: type | None = None, **defaults: Any) -> Options:
    """Read the flags in `argv` (by default the command line's, or none in a notebook) and seed torch.

    Keywords set defaults, and `extra` is a dataclass of the script's own flags.
    """
    if isinstance(argv, str):
        raise UsageError("parse_options takes a list of flags, not one string: use shlex.split")
    if extra is not None and not dataclasses.is_dataclass(extra):
        raise UsageError("extra must be a dataclass")
    from_shell = argv is None and "ipykernel" not in sys.modules
    opt = resolve(
        sys.argv[1:] if from_shell else [str(word) for word in argv or ()], (extra,) if extra else (), defaults
    )
    opt.command_line = [sys.executable, *sys.orig_argv[1:]] if from_shell and sys.argv[0] else None
    import torch  # not before, so that --help is quick

    torch.manual_seed(opt.seed)
    return opt


def groups_of(rule: str) -> tuple[type, ...]:
    if rule == "supervised":  # spelled out, so that --help need not import the rule
        return (*COMMON, RecordOptions, GoOptions)
    return (*COMMON, EnvOptions, ControlOptions, *find_rule(rule).settings, WorkerOptions)


def resolve(argv: list[str], extras: tuple[type, ...], keywords: Mapping[str, Any]) -> Options:
    # Which flags exist depends on the rule, so a first look finds the rule and what else supplies values.
    deciding = flags_of([RunOptions, EnvOptions]) | {"datasource": flags_of([GoOptions])["datasource"]}
    early = Parser(deciding, add_help=False).split(argv)[0]
    keywords = _unalias(keywords)
    config = _read_config(early.get("config", keywords.get("config")))
    asked = {**keywords, **config, **early}
    asked = {name: deciding[name].convert(value) for name, value in asked.items() if name in deciding}
    saved = _saved_run(asked)
    hints = {**asked, **saved}
    recipe = named_recipe(hints["recipe"]) if hints.get("recipe") else {}
    rule = rule_name(hints.get("optim") or recipe.get("optim") or _default_rule(hints))
    if recipe.get("optim", rule) != rule:
        raise UsageError(f"--recipe {hints['recipe']} is for --optim {recipe['optim']}, not {rule}")
    wants_help = not {"-h", "--help"}.isdisjoint(argv)
    if rule == "supervised" and hints.get("datasource", SAMPLE) != SAMPLE and not (recipe or saved or wants_help):
        name = go_recipe(hints.get("device", "auto"))
        recipe = {**named_recipe(name), "recipe": name}
    tuned = [] if rule == "supervised" else [ON_ENVIRONMENTS, find_rule(rule).defaults]
    tuned.append(recipe or default_recipe(rule, hints.get("env")))

    flags = flags_of([*groups_of(rule), *extras])
    if wants_help and "optim" not in hints:
        flags |= flags_of([EnvOptions])
    shown = _merge(flags, [*tuned, keywords, {"optim": rule}])
    parser = Parser(flags, shown, description="Train an agent.", usage="%(prog)s [flags]", epilog=_epilog())
    given, rest = parser.split(argv)
    for word in [*rest[:1], *(f"--{name}" for name in (*keywords, *config) if name not in flags)]:
        raise _refusal(word, rule, flags)
    given, keywords, config = (
        {name: flags[name].convert(value) for name, value in layer.items()} for layer in (given, keywords, config)
    )
    for layer in (given, keywords, config):
        if layer.get("optim"):
            layer["optim"] = rule_name(layer["optim"])
    if saved:
        saved = _retyped(saved, flags)
    if keywords.get("resume") or keywords.get("skip_training"):  # then they are meant for this call, not as defaults
        config = {**keywords, **config}
    if asked.get("resume"):
        refuse_changes({**config, **given}, saved, named_folder(asked["out"]))
    scripted = {name: value for name, value in keywords.items() if value == saved.get(name)}
    require_named(saved, {**scripted, **config, **given}, *CODE_FLAGS)
    values = _merge(flags, [*tuned, keywords, saved, config, given, {"optim": rule}])
    for name, value in values.items():
        if value is dataclasses.MISSING:
            raise UsageError(f"--{name} is required")
        if (
            name in ("csv", "video", "render")
            and value
            and name not in flags_of(extras)
            and not values["skip_training"]
        ):
            raise UsageError(f"--{name} is for evaluation: add --skip_training, or use `moyo evaluate`")
    return _view(values)


def restore_options(saved: Mapping[str, Any], changes: Mapping[str, Any]) -> Options:
    """The options of a checkpoint. A flag that is newer than the checkpoint has its default."""
    rule = rule_name(saved["optim"])
    flags = flags_of(groups_of(rule))
    for name in changes.keys() - flags.keys():
        raise _refusal(f"--{name}", rule, flags)
    saved = {name: value for name, value in saved.items() if name not in (*PER_COMMAND, "init_from")}
    if "datasource" in changes:  # other data: its folder and board are not the training data's
        saved |= {"dataset_dir": saved["dataset_dir"] if changes["datasource"] == saved["datasource"] else None}
    return _view(_merge(flags, [_retyped(saved, flags), changes]))


def _default_rule(hints: Mapping[str, Any]) -> str:
    if hints.get("actor") == "q" and hints.get("sampling") != "replay":
        return "q_learning"
    return "ppo" if hints.get("env") or hints.get("sampling", "replay") != "replay" else "supervised"


def _view(values: dict[str, Any]) -> Options:
    if values["resume"] and values["skip_training"]:
        raise UsageError("--resume and --skip_training exclude each other")
    if (values["sampling"] == "replay") != (values["optim"] == "supervised"):
        raise UsageError(
            f"--optim {values['optim']} cannot use --sampling {values['sampling']}: "
            "replay is for --optim supervised on records, and the others are for environments"
        )
    if not values.get("asynchronous", True):
        if find_rule(values["optim"]).defaults.get("asynchronous"):
            raise UsageError(f"--optim {values['optim']} is always asynchronous; its synchronous form is actor_critic")
        if values["num_workers"]:
            raise UsageError("--num_workers needs --asynchronous; --nthread gives the threads that step environments")
    return go_view(values) if values["optim"] == "supervised" else Options(**values)


def _merge(flags: Mapping[str, Flag], layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    values = {name: flag.default for name, flag in flags.items()}
    derived: dict[str, Any] = {}
    for layer in layers:
        for names in ALTERNATIVES:
            if any(layer.get(name) for name in names):
                values |= dict.fromkeys(names)
        for name, value in layer.items():
            derived.pop(name, None)
            (derived if callable(value) and name in flags_of(COMMON) else values)[name] = value
    return values | {name: derive(values) for name, derive in derived.items()}


def _unalias(values: Mapping[str, Any]) -> dict[str, Any]:
    return {ALIASES.get(name, name).replace("-", "_"): value for name, value in values.items()}


def _retyped(saved: Mapping[str, Any], flags: Mapping[str, Flag]) -> dict[str, Any]:
    """JSON lost the tuples and paths. Anything else stays as the run had it."""
    return {
        name: flags[name].convert(value) if name in flags and isinstance(value, list | str) else value
        for name, value in saved.items()
    }


def _read_config(path: str | Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return _unalias(tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise UsageError(f"--config {path}: {error}") from error


def _saved_run(asked: Mapping[str, Any]) -> dict[str, Any]:
    if not (asked.get("skip_training") or (asked.get("resume") and has_begun(named_folder(asked.get("out"))))):
        return {}
    saved = read_options(existing_run(asked.get("out")))
    if asked.get("optim") and rule_name(asked["optim"]) != saved["optim"]:
        raise UsageError(f"the run in {asked['out']} uses --optim {saved['optim']}, not {asked['optim']}")
    return {name: value for name, value in saved.items() if name not in PER_COMMAND}


def require_named(saved: Mapping[str, Any], given: Mapping[str, Any], *names: str) -> None:
    """Files from someone else must not be able to choose the code that runs here."""
    for name in names:
        if name not in given and ":" in (value := saved.get(name) or ""):
            raise UsageError(
                f"a saved run cannot import code by itself: if you trust it, pass --{name} {shlex.quote(value)}"
            )


def _refusal(word: str, rule: str, flags: Mapping[str, Flag]) -> UsageError:
    name = flag_name(word)
    users = [other for other in RULES if word.startswith("--") and name in flags_of(groups_of(other))]
    if users and rule not in users:
        return UsageError(f"--optim {rule} ignores --{name}, which is for {', '.join(users)}")
    return unknown_argument(word, flags)


def _epilog() -> str:
    return f"`--optim RULE --help` lists the flags and defaults of a rule:\n  {', '.join(RULES)}"
