"""Builds `opt` from defaults, a recipe, a script's keywords, a config file and flags, each beating the one before."""

import dataclasses
import shlex
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from forward_models.user_code import names_code
from framework.comm.ranks import seed_of_process
from framework.config.flags import Flag, Parser, Trait, flag_name, flags_of, flags_with, unknown_argument
from framework.config.options import Options, declared, mark_unchosen
from framework.config.run import DeviceOptions, RunOptions
from framework.errors import UsageError
from framework.io.run_folder import UNCHOSEN, named_folder, refuse_changes
from framework.tasks import option_sources as sources
from framework.tasks.registry import RECIPES, TASKS, named_recipe, task_for
from framework.tasks.task import Task, Values
from framework.updates import RULES, rule_name

OF_TASKS = {name: spec for task in TASKS for name, spec in flags_of(task.groups).items()}
DATA_FLAGS = {task.source: OF_TASKS[task.source] for task in TASKS}
DECIDING = flags_of([RunOptions, DeviceOptions]) | DATA_FLAGS
FIRST = ("env", "game", "datasource", "optim", "total_steps", "max_seconds", "out", "resume", "seed")
EXAMPLES = """Train an agent in an environment, on a game, or on Go records:

  moyo train --env CartPole-v1 --optim ppo --total_steps 80000
  moyo train --game connect_four --max_seconds 600
  moyo train --datasource NAME"""
EPILOG = textwrap.fill(
    "Each algorithm and kind of data has its own flags and defaults. To see them, add --help to `--optim NAME`, "
    f"`--game go`, `--self_play` or `--minari ID`. The algorithms are {', '.join(RULES)}. "
    f"The recipes are {', '.join(RECIPES)}.",
    break_on_hyphens=False,
)


def parse_options(argv: Sequence[str] | None = None, *, extra: type | None = None, **defaults: Any) -> Options:
    """Return the options of a run, and seed torch with `--seed`.

    `argv` is a list of flags. By default it is the command line, or empty in a notebook. `extra` is a dataclass whose
    fields become flags of your script. Other keywords set the defaults of flags, as in `optim="ppo"`.
    """
    if isinstance(argv, str):
        raise UsageError("parse_options takes a list of flags, not one string: use shlex.split")
    if extra is not None and not dataclasses.is_dataclass(extra):
        raise UsageError("extra must be a dataclass")
    for name in flags_of([extra] if extra else []).keys() & {task.source for task in TASKS if task.explicit}:
        raise UsageError(f"--{name} is already a flag: set its default with a keyword")
    from_shell = argv is None and "ipykernel" not in sys.modules
    words = sys.argv[1:] if from_shell else [str(word) for word in argv or ()]
    if callable(defaults.get("optimizer")):
        raise UsageError("the option optimizer is a name: give a class or a function as rl.Agent(..., optimizer=)")
    opt = resolve(words, (extra,) if extra else (), sources.unalias(defaults))
    opt.command_line = [sys.executable, *sys.orig_argv[1:]] if from_shell and sys.argv[0] else None
    return opt


def _first_look(argv: list[str], values: Values, own: Iterable[str] = ()) -> dict[str, Any]:
    """Which flags exist depends on the job and the rule, so these are read first."""
    flags = _without(DECIDING, own)
    early = Parser(flags, add_help=False).split(argv)[0]
    return {name: flags[name].convert(value) for name, value in {**values, **early}.items() if name in flags}


def _choose_job(hints: Values, afresh: bool) -> tuple[Task, str, Values]:
    """The task, its rule and its recipe."""
    recipe = named_recipe(hints["recipe"]) if hints.get("recipe") else {}
    rule = rule_name(hints.get("optim") or recipe.get("optim") or task_for(hints).default_rule(hints))
    if recipe.get("optim", rule) != rule:
        raise UsageError(f"--recipe {hints['recipe']} is for --optim {recipe['optim']}, not {rule}")
    task = task_for({**hints, "optim": rule})
    if rule not in task.rules:
        raise UsageError(f"--{task.source} works with --optim {', '.join(task.rules)}, not {rule}")
    return task, rule, task.default_recipe(hints) if afresh and not recipe else recipe


def _converted(layer: Values, flags: Mapping[str, Flag]) -> dict[str, Any]:
    values = {name: flags[name].convert(value) for name, value in layer.items()}
    return values | {"optim": rule_name(values["optim"])} if values.get("optim") else values


def resolve(argv: list[str], extras: tuple[type, ...], keywords: Values, prog: str | None = None) -> Options:
    """`prog` names the command, if it is ours and not a script."""
    own = flags_of(extras)
    config = sources.from_config(_first_look(argv, keywords, own).get("config"))
    asked = _first_look(argv, {**keywords, **config}, own)
    saved, wants_help = sources.saved_run(asked), not {"-h", "--help"}.isdisjoint(argv)
    left_open = saved.pop(UNCHOSEN, ()) if saved else None
    hints, afresh = {**asked, **saved}, not (saved or wants_help)
    task, rule, recipe = _choose_job(hints, afresh)
    ours = _without(task.flags(rule), own)
    for name in own.keys() & ours.keys():
        raise UsageError(f"{extras[0].__name__}.{name} is already a flag: set its default with a keyword")
    every = ours | own
    inherited = sources.from_checkpoint(task, rule, hints.get("init_from")) if afresh else {}
    tuned = [
        {name: value for name, value in layer.items() if name in ours}
        for layer in (*task.defaults(rule, hints, recipe), inherited)
        if not saved  # a flag that is newer than a saved run keeps the default under which it changes nothing
    ]

    flags = {name: spec for name, spec in every.items() if name not in task.unused or name not in ours}
    if wants_help and task is task_for({}) and "optim" not in hints:
        flags = flags | DATA_FLAGS
    shown = sources.merge(flags, [*tuned, keywords, {"optim": rule}])
    description = EXAMPLES if prog else "Train an agent."
    parser = Parser(flags, shown, FIRST, prog=prog, description=description, usage="%(prog)s [flags]", epilog=EPILOG)
    if prog:
        parser.add_json()
    given, rest = parser.split(argv)
    for word in [*rest[:1], *(f"--{name}" for name in (*keywords, *config) if name not in flags)]:
        raise _refusal(word, task, rule, flags)
    given, keywords, config = (_converted(layer, flags) for layer in (given, keywords, config))
    saved = sources.from_saved(saved, every)

    if keywords.get("resume") or keywords.get("skip_training"):  # then they are meant for this call, not as defaults
        config = {**keywords, **config}
    if asked.get("resume"):
        refuse_changes({**config, **given}, saved, named_folder(asked["out"]), _traits(ours, every))
    scripted = {name: value for name, value in keywords.items() if value == saved.get(name)}
    require_named(saved, {**scripted, **config, **given}, flags_with(ours, Trait.CODE))
    require_named(inherited, {**keywords, **config, **given}, flags_with(ours, Trait.CODE))
    values = sources.merge(every, [*tuned, keywords, saved, config, given, {"optim": rule}])
    decided = {*keywords, *config, *given}
    if afresh:
        implied = task.implied({name: values[name] for name in ours}, decided, inherited, prog is not None)
        values |= {name: value for name, value in implied.items() if name in ours and name not in decided}
    for name, value in values.items():
        if value is dataclasses.MISSING:
            raise UsageError(f"--{name} is required")
        if name in flags_with(ours, Trait.OUTPUT) and value and not values["skip_training"]:
            raise UsageError(f"--{name} is for evaluation: add --skip_training, or use `moyo evaluate`")
    if "seeds" in ours and values["seeds"]:
        values |= seed_of_process()
    import torch  # not before, so that --help is quick

    torch.manual_seed(values["seed"])
    opt = _options(task, ours, values)
    decided |= {*(recipe if values["recipe"] else ())}
    mark_unchosen(opt, [name for name in ours if name not in decided and (left_open is None or name in left_open)])
    return opt


def restore_options(saved: Values, script_flags: Iterable[str], changes: Values) -> Options:
    """The options of a checkpoint. A flag that is newer than the checkpoint has its default."""
    task, rule = task_for(saved), rule_name(saved["optim"])
    flags, offered = _without(task.flags(rule), script_flags), task.offered(rule)
    for name in changes.keys() - offered.keys():
        raise _refusal(f"--{name}", task, rule, offered)
    saved = sources.from_saved({**task.restored(saved, changes), "init_from": None, "compile": None}, flags)
    return _options(task, flags, sources.merge(flags, [saved, changes]))


def _without(flags: Mapping[str, Flag], script_flags: Iterable[str]) -> dict[str, Flag]:
    taken = set(script_flags) & set(flags_with(flags, Trait.YIELDS))
    return {name: spec for name, spec in flags.items() if name not in taken}


def _traits(flags: Mapping[str, Flag], names: Iterable[str]) -> dict[str, Trait]:
    """A script's own flag, such as `num_workers`, may change where another job's flag of that name may."""
    lenient = {name: spec.traits & (Trait.FREE | Trait.LOCAL) for name, spec in OF_TASKS.items()}
    own = {name: Trait.SCRIPT | lenient.get(name, Trait.NONE) for name in names}
    return own | {name: spec.traits for name, spec in flags.items()}


def _options(task: Task, flags: Mapping[str, Flag], values: Values) -> Options:
    if values["resume"] and values["skip_training"]:
        raise UsageError("--resume and --skip_training exclude each other")
    if (values["sampling"] == "replay") != task.recorded:
        raise UsageError(
            f"--optim {values['optim']} cannot use --sampling {values['sampling']} here: "
            "replay is for recorded data, and the others are for environments"
        )
    opt = declared(task.options_class, values, _traits(flags, values))
    task.complete(opt)
    return opt


def require_named(saved: Values, given: Values, names: Iterable[str]) -> None:
    """Files from someone else must not be able to choose the code that runs here."""
    for name in names:
        if name not in given and names_code(name, value := saved.get(name, "")):
            raise UsageError(
                f"a saved run cannot import code by itself: if you trust it, pass --{name} {shlex.quote(value)}"
            )


def _refusal(word: str, task: Task, rule: str, flags: Mapping[str, Flag]) -> UsageError:
    name = flag_name(word)
    if word.startswith("--") and name not in flags:
        users = [user for other in TASKS if not other.explicit for user in other.rules if name in other.offered(user)]
        users = list(dict.fromkeys(users)) or [
            f"--{other.source}" for other in TASKS if name in other.offered(other.rules[0])
        ]
        job = f"--{task.source} with " if task.explicit else task.variant if rule in users else ""
        if users:
            others = "" if rule in users else f", which is for {', '.join(users)}"
            return UsageError(f"{job}--optim {rule} ignores --{name}{others}")
    return unknown_argument(word, flags)
