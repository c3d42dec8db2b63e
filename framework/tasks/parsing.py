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
from framework.options import BUDGETS, CODE_FLAGS, PER_COMMAND, TRACES, Options, RunOptions
from framework.recorders.folder import existing_run, has_begun, named_folder, read_options, refuse_changes
from framework.sampling.settings import EnvOptions
from framework.tasks.go_options import SAMPLE, GoRecordOptions, GoView, SelfPlayOptions, records_view
from framework.tasks.kinds import COMMON, CONTROL, GO, KINDS, OFFLINE, SELF_PLAY, Kind, OfflineOptions, kind_of
from framework.tasks.recipes import go_recipe, named_recipe
from framework.updates import RULES, find_rule, rule_name

# Giving one flag of such a set replaces the defaults of all of it.
ALTERNATIVES = (BUDGETS, ("tau", "target_interval"))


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


def _offered(kind: Kind, rule: str) -> dict[str, Flag]:
    return {name: spec for name, spec in flags_of(kind.groups_of(rule)).items() if name not in kind.unused}


def resolve(argv: list[str], extras: tuple[type, ...], keywords: Mapping[str, Any]) -> Options:
    # Which flags exist depends on the rule, so a first look finds the rule and what else supplies values.
    sources = flags_of([EnvOptions, GoRecordOptions, SelfPlayOptions, OfflineOptions])
    sources = {name: sources[name] for name in ("env", "datasource", "self_play", "minari")}
    deciding = flags_of([RunOptions]) | sources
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
    kind = kind_of({**hints, "optim": rule})
    if rule not in kind.rules:
        raise UsageError(f"--{kind.switch} works with --optim {', '.join(kind.rules)}, not {rule}")
    wants_help = not {"-h", "--help"}.isdisjoint(argv)
    if kind is GO and hints.get("datasource", SAMPLE) != SAMPLE and not (recipe or saved or wants_help):
        name = go_recipe(hints.get("device", "auto"))
        recipe = {**named_recipe(name), "recipe": name}
    every = flags_of([*kind.groups_of(rule), *extras])
    inherited = {} if saved or wants_help else _inherited(kind, hints.get("init_from"))
    tuned = [
        {name: value for name, value in layer.items() if name in every}
        for layer in (*kind.defaults(rule, hints.get("env"), recipe), inherited)
    ]

    flags = {name: spec for name, spec in every.items() if name not in kind.unused}
    if wants_help and kind is GO and "optim" not in hints:
        flags |= sources
    shown = _merge(flags, [*tuned, keywords, {"optim": rule}])
    parser = Parser(flags, shown, description="Train an agent.", usage="%(prog)s [flags]", epilog=_epilog())
    given, rest = parser.split(argv)
    for word in [*rest[:1], *(f"--{name}" for name in (*keywords, *config) if name not in flags)]:
        raise _refusal(word, kind, rule, flags)
    given, keywords, config = (
        {name: flags[name].convert(value) for name, value in layer.items()} for layer in (given, keywords, config)
    )
    for layer in (given, keywords, config):
        if layer.get("optim"):
            layer["optim"] = rule_name(layer["optim"])
    if saved:
        saved = _retyped(saved, every)
    if keywords.get("resume") or keywords.get("skip_training"):  # then they are meant for this call, not as defaults
        config = {**keywords, **config}
    if asked.get("resume"):
        refuse_changes({**config, **given}, saved, named_folder(asked["out"]))
    scripted = {name: value for name, value in keywords.items() if value == saved.get(name)}
    require_named(saved, {**scripted, **config, **given}, *CODE_FLAGS)
    require_named(inherited, {**keywords, **config, **given}, *CODE_FLAGS)
    values = _merge(every, [*tuned, keywords, saved, config, given, {"optim": rule}])
    for name, value in values.items():
        if value is dataclasses.MISSING:
            raise UsageError(f"--{name} is required")
        if name in TRACES and value and name not in flags_of(extras) and not values["skip_training"]:
            raise UsageError(f"--{name} is for evaluation: add --skip_training, or use `moyo evaluate`")
    return _view(values)


def restore_options(saved: Mapping[str, Any], changes: Mapping[str, Any]) -> Options:
    """The options of a checkpoint. A flag that is newer than the checkpoint has its default."""
    kind, rule = kind_of(saved), rule_name(saved["optim"])
    flags, offered = flags_of(kind.groups_of(rule)), _offered(kind, rule)
    for name in changes.keys() - offered.keys():
        raise _refusal(f"--{name}", kind, rule, offered)
    saved = {name: value for name, value in saved.items() if name not in (*PER_COMMAND, "init_from")}
    if "datasource" in changes:  # other data: its folder and board are not the training data's
        saved |= {"dataset_dir": saved["dataset_dir"] if changes["datasource"] == saved["datasource"] else None}
    return _view(_merge(flags, [_retyped(saved, flags), changes]))


def _inherited(kind: Kind, path: str | None) -> dict[str, Any]:
    """The options that shaped the networks of --init_from. A missing file is reported when it is loaded."""
    if not (path and Path(path).expanduser().exists()):
        return {}
    from framework import checkpoints  # it brings in torch

    theirs = checkpoints.load(path, "options")["options"]
    if (kind_of(theirs) in (GO, SELF_PLAY)) != (kind in (GO, SELF_PLAY)):
        return {}
    values = {name: theirs[name] for name in kind.inherited if name in theirs}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _default_rule(hints: Mapping[str, Any]) -> str:
    if hints.get("minari"):
        return "q_learning" if hints.get("actor") == "q" else "supervised"
    if hints.get("self_play"):
        return "ppo"
    if hints.get("actor") == "q" and hints.get("sampling") != "replay":
        return "q_learning"
    return "ppo" if hints.get("env") or hints.get("sampling", "replay") != "replay" else "supervised"


def _view(values: dict[str, Any]) -> Options:
    if values["resume"] and values["skip_training"]:
        raise UsageError("--resume and --skip_training exclude each other")
    kind = kind_of(values)
    if (values["sampling"] == "replay") != (kind in (GO, OFFLINE)):
        raise UsageError(
            f"--optim {values['optim']} cannot use --sampling {values['sampling']} here: "
            "replay is for Go records and --minari, and the others are for environments"
        )
    if not values.get("asynchronous", True):
        if find_rule(values["optim"]).defaults.get("asynchronous"):
            raise UsageError(f"--optim {values['optim']} is always asynchronous; its synchronous form is actor_critic")
        if values["num_workers"]:
            raise UsageError("--num_workers needs --asynchronous; --nthread gives the threads that step environments")
    return records_view(values) if kind is GO else GoView(**values) if kind is SELF_PLAY else Options(**values)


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


def _refusal(word: str, kind: Kind, rule: str, flags: Mapping[str, Flag]) -> UsageError:
    name = flag_name(word)
    if word.startswith("--") and name not in flags:
        users = [user for other in (GO, CONTROL) for user in other.rules if name in _offered(other, user)]
        users = users or [f"--{other.switch}" for other in KINDS if name in _offered(other, other.rules[0])]
        job = f"--{kind.switch} with " if kind.switch else ""
        if users:
            others = "" if rule in users else f", which is for {', '.join(users)}"
            return UsageError(f"{job}--optim {rule} ignores --{name}{others}")
    return unknown_argument(word, flags)


def _epilog() -> str:
    return f"`--optim RULE --help` lists the flags and defaults of a rule:\n  {', '.join(RULES)}"
