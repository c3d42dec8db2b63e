"""Builds `opt` from defaults, a recipe, a script's keywords, a config file and flags, each beating the one before."""

import dataclasses
import shlex
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from framework.config.experience import EnvOptions
from framework.config.flags import Flag, Parser, flag_name, flags_of, unknown_argument
from framework.config.options import CODE_FLAGS, PER_COMMAND, TRACES, DeviceOptions, Options, RunOptions
from framework.errors import UsageError
from framework.io.run_folder import named_folder, refuse_changes
from framework.tasks import option_sources
from framework.tasks.go.options import SAMPLE, GoRecordOptions, GoView, SelfPlayOptions, records_view
from framework.tasks.recipes import RECIPES, go_recipe, named_recipe
from framework.tasks.registry import CONTROL, GO, KINDS, OFFLINE, SELF_PLAY, Kind, OfflineOptions, kind_of
from framework.updates import RULES, find_rule, rule_name

_DATA = flags_of([EnvOptions, GoRecordOptions, SelfPlayOptions, OfflineOptions])
SOURCES = {name: _DATA[name] for name in ("env", "datasource", "self_play", "minari")}
DECIDING = flags_of([RunOptions, DeviceOptions]) | SOURCES
EPILOG = textwrap.fill(
    "Each job and rule has its own flags and defaults: add --help to `--optim RULE`, `--self_play` or `--minari ID`. "
    f"The rules are {', '.join(RULES)}. The recipes are {', '.join(RECIPES)}."
)


def parse_options(argv: Sequence[str] | None = None, *, extra: type | None = None, **defaults: Any) -> Options:
    """Read the flags in `argv` (by default the command line's, or none in a notebook) and seed torch.

    Keywords set defaults, and `extra` is a dataclass of the script's own flags.
    """
    if isinstance(argv, str):
        raise UsageError("parse_options takes a list of flags, not one string: use shlex.split")
    if extra is not None and not dataclasses.is_dataclass(extra):
        raise UsageError("extra must be a dataclass")
    for name in flags_of([extra] if extra else []).keys() & {kind.switch for kind in KINDS}:
        raise UsageError(f"--{name} is already a flag: set its default with a keyword")
    from_shell = argv is None and "ipykernel" not in sys.modules
    words = sys.argv[1:] if from_shell else [str(word) for word in argv or ()]
    opt = resolve(words, (extra,) if extra else (), option_sources.unalias(defaults))
    opt.command_line = [sys.executable, *sys.orig_argv[1:]] if from_shell and sys.argv[0] else None
    return opt


def _offered(kind: Kind, rule: str) -> dict[str, Flag]:
    return {name: spec for name, spec in flags_of(kind.groups_of(rule)).items() if name not in kind.unused}


def _first_look(argv: list[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """Which flags exist depends on the job and the rule, so these are read first."""
    early = Parser(DECIDING, add_help=False).split(argv)[0]
    return {name: DECIDING[name].convert(value) for name, value in {**values, **early}.items() if name in DECIDING}


def _choose_job(hints: Mapping[str, Any], by_device: bool) -> tuple[Kind, str, dict[str, Any]]:
    """The kind of job, its rule and its recipe."""
    recipe = named_recipe(hints["recipe"]) if hints.get("recipe") else {}
    rule = rule_name(hints.get("optim") or recipe.get("optim") or _default_rule(hints))
    if recipe.get("optim", rule) != rule:
        raise UsageError(f"--recipe {hints['recipe']} is for --optim {recipe['optim']}, not {rule}")
    kind = kind_of({**hints, "optim": rule})
    if rule not in kind.rules:
        raise UsageError(f"--{kind.switch} works with --optim {', '.join(kind.rules)}, not {rule}")
    if kind is GO and by_device and not recipe and hints.get("datasource", SAMPLE) != SAMPLE:
        name = go_recipe(hints.get("device", "auto"))
        recipe = {**named_recipe(name), "recipe": name}
    return kind, rule, recipe


def _converted(layer: Mapping[str, Any], flags: Mapping[str, Flag]) -> dict[str, Any]:
    values = {name: flags[name].convert(value) for name, value in layer.items()}
    return values | {"optim": rule_name(values["optim"])} if values.get("optim") else values


def resolve(argv: list[str], extras: tuple[type, ...], keywords: Mapping[str, Any], prog: str | None = None) -> Options:
    """`prog` names the command, if it is ours and not a script."""
    config = option_sources.from_config(_first_look(argv, keywords).get("config"))
    asked = _first_look(argv, {**keywords, **config})
    saved, wants_help = option_sources.from_saved_run(asked), not {"-h", "--help"}.isdisjoint(argv)
    hints, afresh = {**asked, **saved}, not (saved or wants_help)
    kind, rule, recipe = _choose_job(hints, by_device=afresh)
    every = flags_of([*kind.groups_of(rule), *extras])
    inherited = option_sources.from_checkpoint(kind, hints.get("init_from")) if afresh else {}
    tuned = [
        {name: value for name, value in layer.items() if name in every}
        for layer in (*kind.defaults(rule, hints.get("env"), recipe), inherited)
    ]

    flags = {name: spec for name, spec in every.items() if name not in kind.unused}
    if wants_help and kind is GO and "optim" not in hints:
        flags |= SOURCES
    shown = option_sources.merge(flags, [*tuned, keywords, {"optim": rule}])
    parser = Parser(flags, shown, prog=prog, description="Train an agent.", usage="%(prog)s [flags]", epilog=EPILOG)
    if prog:
        parser.add_json()
    given, rest = parser.split(argv)
    for word in [*rest[:1], *(f"--{name}" for name in (*keywords, *config) if name not in flags)]:
        raise _refusal(word, kind, rule, flags)
    given, keywords, config = (_converted(layer, flags) for layer in (given, keywords, config))
    saved = option_sources.retyped(saved, every)

    if keywords.get("resume") or keywords.get("skip_training"):  # then they are meant for this call, not as defaults
        config = {**keywords, **config}
    if asked.get("resume"):
        refuse_changes({**config, **given}, saved, named_folder(asked["out"]))
    scripted = {name: value for name, value in keywords.items() if value == saved.get(name)}
    require_named(saved, {**scripted, **config, **given}, *CODE_FLAGS)
    require_named(inherited, {**keywords, **config, **given}, *CODE_FLAGS)
    values = option_sources.merge(every, [*tuned, keywords, saved, config, given, {"optim": rule}])
    for name, value in values.items():
        if value is dataclasses.MISSING:
            raise UsageError(f"--{name} is required")
        if name in TRACES and value and name not in flags_of(extras) and not values["skip_training"]:
            raise UsageError(f"--{name} is for evaluation: add --skip_training, or use `moyo evaluate`")
    import torch  # not before, so that --help is quick

    torch.manual_seed(values["seed"])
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
    return _view(option_sources.merge(flags, [option_sources.retyped(saved, flags), changes]))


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
    if kind is CONTROL and not values["asynchronous"]:
        if find_rule(values["optim"]).defaults.get("asynchronous"):
            raise UsageError(f"--optim {values['optim']} is always asynchronous; its synchronous form is actor_critic")
        if values["num_workers"]:
            raise UsageError("--num_workers needs --asynchronous; --nthread gives the threads that step environments")
    opt = records_view(values) if kind is GO else GoView(**values) if kind is SELF_PLAY else Options(**values)
    opt.extra_flags = values.keys() - flags_of(kind.groups_of(values["optim"]))
    return opt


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
