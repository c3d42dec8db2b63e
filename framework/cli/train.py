"""`moyo train`."""

import math
import shutil
import sys
from pathlib import Path
from typing import Any

from forward_models.user_code import names_code
from framework.comm.ranks import say, seed_of_process, silenced
from framework.config.defaults import Data
from framework.config.flags import Trait
from framework.config.options import Options, names_with
from framework.io import shell
from framework.tasks.parsing import config_of, config_text, read_request
from framework.tasks.resolver import Request
from framework.tasks.task import task_of


def run(argv: list[str]) -> dict[str, Any]:
    opt = read_request(Request(argv), "moyo train")
    opt.command_line = [*_moyo(), "train", *argv]
    if opt.print_config:
        task_of(opt).new_agent(opt)  # which settles the defaults that depend on the spaces
        print(config_text(opt, {}), end="")
        return config_of(opt)
    with silenced(opt.quiet):
        return _train(opt)


def _train(opt: Options) -> dict[str, Any]:
    from framework.comm.rendezvous import JOB  # these bring in torch, which --help must not wait for
    from framework.learning.metrics import finite
    from framework.tasks import jobs

    try:
        state = jobs.train(opt)
    finally:
        JOB.end()
    if state.summary:
        say(f"Next, try: {shell.join([*_moyo(), 'plot', state.summary['out']])}")
        return state.summary
    if opt.skip_training:
        return finite(state.test_errs)
    if opt.max_seconds and state.seconds >= opt.max_seconds:
        say(f"Stopped at the time limit of {opt.max_seconds:g} s.")
    if state.saved_filename and not seed_of_process():
        code = [
            f"--{name}={value}" for name in names_with(opt, Trait.CODE) if names_code(name, value := vars(opt)[name])
        ]
        say(f"Best checkpoint: {state.saved_filename}")
        command = "play" if task_of(opt).data in Data.GAMES else "evaluate"
        say(f"Next, try: {shell.join([*_moyo(), command, state.saved_filename, *code])}")
    summary = {"epoch": state.epoch, "step": state.step, "samples": state.samples, "test": finite(state.test_errs)}
    return {
        "out": str(state.out),
        "checkpoint": state.saved_filename,
        **finite({"best": math.nan if state.best is None else state.best}),
        **summary,
    }


def _moyo() -> list[str]:
    """The command as it can be typed here: `make demo` does not put its environment on the PATH."""
    found = shutil.which("moyo")
    ours = found and Path(found).parent == Path(sys.executable).parent
    return ["moyo"] if ours else [sys.executable, "-m", "framework"]
