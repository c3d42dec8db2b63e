"""`parse_options`, and the two flags that show the settings instead of running: --help and --print_config."""

import dataclasses
import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from forward_models.user_code import Factory
from framework.config.flags import NONE, Flag, Parser, flags_of
from framework.config.options import Options, chosen, origin_of
from framework.config.stored import ORIGIN, stored
from framework.errors import UsageError
from framework.tasks import option_sources as sources
from framework.tasks.registry import OWN_DATA, RECIPES
from framework.tasks.resolver import DATA_FLAGS, Request, Resolver
from framework.tasks.task import task_of
from framework.updates import RULES

FIRST = ("env", "game", "datasource", "optim", "total_steps", "max_seconds", "out", "resume", "seed")
HELP = ("-h", "--help")
EXAMPLES = """Train an agent in an environment, on a game, or on game records:

  moyo train --env CartPole-v1 --optim ppo --total_steps 80000
  moyo train --game connect_four --max_seconds 600
  moyo train --datasource NAME"""
EPILOG = textwrap.fill(
    "Each algorithm and kind of data has its own flags and defaults. To see them, add --help to `--optim NAME`, "
    f"`--datasource NAME`, `--game NAME` or `--minari ID`. The algorithms are {', '.join(RULES)}. "
    f"The recipes are {', '.join(RECIPES)}.",
    break_on_hyphens=False,
)
UNNAMED_DATA = (
    "No data set is named, so these are the settings for a script's own data. A script that goes on to ask for Go's "
    "network or records gets the defaults of Go instead: name a data set to see those."
)


def parse_options(argv: Sequence[str] | None = None, *, extra: type | None = None, **defaults: Any) -> Options:
    """Return the options of a run, and seed the global generators of torch, NumPy and Python with `--seed`.

    `argv` is a list of flags. By default it is the command line, or empty in a notebook. `extra` is a dataclass whose
    fields become flags of your script. Other keywords set the defaults of flags, as in `optim="ppo"`. `env` and
    `test_env` may also be an environment's class or factory.
    """
    if isinstance(argv, str):
        raise UsageError("parse_options takes a list of flags, not one string: use shlex.split")
    if extra is not None and not dataclasses.is_dataclass(extra):
        raise UsageError("extra must be a dataclass")
    if callable(defaults.get("optimizer")):
        raise UsageError("the option optimizer is a name: give a class or a function as rl.Agent(..., optimizer=)")
    for name in ("env", "test_env"):
        if hasattr(env := defaults.get(name), "step") and not isinstance(env, type):
            raise UsageError(f"{name}= takes an id, a class or a function that makes a new environment at each call")
        if callable(env):
            defaults[name] = Factory.of(env)
    from_shell = argv is None and "ipykernel" not in sys.modules
    words = sys.argv[1:] if from_shell else [str(word) for word in argv or ()]
    own_flags = flags_of([extra] if extra else [])
    opt = read_request(Request(words, defaults, own_flags, has_own_data=True))
    opt.command_line = [sys.executable, *sys.orig_argv[1:]] if from_shell and sys.argv[0] else None
    if opt.print_config:
        print(config_text(opt, own_flags), end="")
        sys.exit(0)
    return opt


def read_request(request: Request, command: str | None = None) -> Options:
    """`command` is the name for the help, if it is ours and not a script."""
    resolver = Resolver(request._replace(argv=[word for word in request.argv if word not in HELP]))
    if any(word in HELP for word in request.argv):
        _help(resolver, command).print_help()
        sys.exit(0)
    opt = resolver.options()
    from framework.io.generators import seed_all  # it brings in torch, which --help must not wait for

    seed_all(opt.seed)
    return opt


def _help(resolver: Resolver, command: str | None) -> Parser:
    flags = resolver.offered
    details: dict[str, Any] = {"prog": command, "usage": "%(prog)s [flags]"}
    if not command:
        details["epilog"] = textwrap.fill(UNNAMED_DATA) if resolver.task is OWN_DATA else None
        return Parser(flags, resolver.shown_defaults(), FIRST, resolver.aliases, **details)
    if resolver.asked.keys().isdisjoint({"optim", "recipe", *DATA_FLAGS}):
        flags = DATA_FLAGS | flags
    parser = Parser(flags, resolver.shown_defaults(), FIRST, description=EXAMPLES, epilog=EPILOG, **details)
    parser.add_json()
    return parser


def config_of(opt: Options) -> dict[str, Any]:
    """The settings from which --config repeats the run."""
    saved = stored(opt)
    names = [*sources.settings_in(task_of(opt).offered(opt.optim)), *saved[ORIGIN]["script_flags"]]
    return {name: saved[name] for name in names}


def config_text(opt: Options, own_flags: Mapping[str, Flag]) -> str:
    import tomli_w

    flags, origin = {**task_of(opt).flags(opt.optim), **own_flags}, origin_of(opt)
    values, comments = {}, []
    for name, value in config_of(opt).items():
        if value is not None:
            values[name] = json.dumps(value) if _holds_none(value) else value
        elif name in origin.open_defaults:
            comments.append(f"# {name} is left open: {origin.open_defaults[name]}\n")
        elif _would_get_a_value(opt, flags.get(name)):
            values[name] = NONE
    defaults = stored(opt)[ORIGIN]["unchosen"]
    if origin.use_sample:
        comments.append(textwrap.fill(UNNAMED_DATA, 100, initial_indent="# ", subsequent_indent="# ") + "\n")
        defaults = [name for name in origin.unchosen if not chosen(opt, name)]
    unchosen = {name: values[name] for name in defaults if name in values}
    note = "# A script's own optimizer, loader or environments may overrule a flag that still has the value below.\n"
    return f"{''.join(comments)}{tomli_w.dumps(values)}\n{note}{tomli_w.dumps({sources.UNCHOSEN: unchosen})}"


def _holds_none(value: Any) -> bool:
    """TOML has no such value, but a dict can be given as JSON."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_none, parts))


def _would_get_a_value(opt: Options, spec: Flag | None) -> bool:
    """Whether a None is the user's choice, which a default would replace."""
    return spec is not None and spec.reads_none and spec.name not in origin_of(opt).unchosen
