"""`moyo train`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from framework.flags import flag_name
from framework.tasks.parsing import parse_options

# The bare command is a first look, and should be over soon even on a slow machine.
DEMO_FLAGS = {"actor", "sampling", "optim", "out", "seed", "progress", "nthread", "device"}
DEMO_SECONDS = 160.0


def run(argv: list[str]) -> dict[str, Any]:
    opt = parse_options(argv)
    given = {flag_name(word) for word in argv if word.startswith("--")}
    if opt.optim == "supervised" and given <= DEMO_FLAGS:
        opt.max_seconds = DEMO_SECONDS
    from framework.recorders.curves import finite  # these bring in torch, which --help must not wait for
    from framework.tasks import jobs

    state = jobs.train(opt)
    if opt.skip_training:
        return finite(state.test_errs)
    if opt.max_seconds and state.seconds >= opt.max_seconds:
        print(f"Stopped at the time limit of {opt.max_seconds:g} s.")
    if state.saved_filename:
        code = [f"--{name}={value}" for name in jobs.CODE_FLAGS if ":" in (value := vars(opt).get(name) or "")]
        print(f"Best checkpoint: {state.saved_filename}")
        print(f"Next, try: {shlex.join([*_moyo(), 'evaluate', state.saved_filename, *code])}")
    summary = {"epoch": state.epoch, "step": state.step, "samples": state.samples, "test": finite(state.test_errs)}
    return {"out": str(state.out), "checkpoint": state.saved_filename, **summary}


def _moyo() -> list[str]:
    """The command as it can be typed here: `make demo` does not put its environment on the PATH."""
    found = shutil.which("moyo")
    ours = found and Path(found).parent == Path(sys.executable).parent
    return ["moyo"] if ours else [sys.executable, "-m", "framework"]
