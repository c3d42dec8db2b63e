"""`moyo sweep`."""

import signal
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.errors import Interrupted, require_extra
from framework.tasks.sweep.options import SweepOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([SweepOptions])
    description = "Search for better settings, as in: moyo sweep --env Pendulum-v1 --total_steps 50000 --out runs/sweep"
    parser = Parser(flags, prog="moyo sweep", description=description)
    parser.add_json()
    given, rest = parser.split(argv)
    opt = settings_of(SweepOptions, {name: flags[name].convert(value) for name, value in given.items()})
    require_extra("sweep", "moyo sweep", "optuna")
    from framework.tasks.sweep.whole import sweep  # it brings in torch, which --help must not wait for

    earlier = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return sweep(opt, rest)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _interrupt(number: int, frame: object) -> None:
    raise Interrupted(number, "interrupted. To continue, give the same command with --resume")
