"""`moyo check`."""

import dataclasses
from functools import partial
from typing import Any

from framework.config.experience import EnvOptions
from framework.config.flags import Parser, flag, flags_of, settings_of
from framework.errors import UsageError
from framework.io.tables import table
from framework.io.terminal import printable


@dataclasses.dataclass
class CheckOptions:
    """The trial."""

    steps: int = flag(10_000, "steps with random actions", gt=0)
    seconds: float = flag(20.0, "the most time for those steps", gt=0)
    seed: int = flag(0, "seeds the episodes and the actions", ge=0)


def run(argv: list[str]) -> dict[str, Any]:
    of_env = {name: flags_of([EnvOptions])[name] for name in ("env", "env_kwargs", "max_episode_steps")}
    description = "Try an environment, and exit with 1 if something would keep it from being learned."
    parser = Parser(of_env | flags_of([CheckOptions]), prog="moyo check", description=description)
    parser.add_json()
    given = parser.parse(argv)
    env, opt = settings_of(EnvOptions, given), settings_of(CheckOptions, given)
    if not env.env:
        raise UsageError("give --env, such as CartPole-v1 or module:Class")
    from forward_models.envs.make import make_env
    from forward_models.envs.trial import try_out

    make = partial(make_env, env.env, env.env_kwargs, env.max_episode_steps)
    findings, figures = try_out(make, env.max_episode_steps, opt.steps, opt.seconds, opt.seed)
    print(table([[name.replace("_", " "), _text(value)] for name, value in figures.items()]))
    faults, notes = ([each.text for each in findings if each.is_fault is wanted] for wanted in (True, False))
    for kind, texts in (("note", notes), ("fault", faults)):
        for text in texts:
            print(f"{kind}: {printable(text)}")
    if not faults:
        print("Nothing was found that would keep it from being learned.")
    return figures | {"faults": faults, "notes": notes}


def exit_status(result: dict[str, Any]) -> int:
    return 1 if result["faults"] else 0


def _text(value: Any) -> str:
    if isinstance(value, dict):
        mean = f", mean {value['mean']:.4g}" if "mean" in value else ""
        return f"{value['min']:.4g} to {value['max']:.4g}{mean}"
    return f"{' '.join(value.split()):.100}" if isinstance(value, str) else f"{value:,.0f}"
