"""`--seeds N`: the command runs again for each seed, and this process sums up."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.user_code import Factory
from framework.agent import EXPORTED, Agent
from framework.callbacks.state import State
from framework.comm import launch, siblings
from framework.comm.ranks import SEED, SEED_FOLDER, say, world_size
from framework.config.flags import Trait
from framework.config.options import Options, names_with
from framework.config.stored import stored
from framework.engine.signals import Interrupts, how_to_resume
from framework.errors import Interrupted, RankFailed, UsageError
from framework.io import checkpoints
from framework.io.intervals import interval, interval_text
from framework.io.run_folder import LAST, open_run, seed_folder, write_options


def run(agent: Agent, opt: Options, built_in: bool = False) -> State:
    """The state and the agent are those of the first seed. A `built_in` job needs only its options to be run."""
    if opt.skip_training:
        raise UsageError(f"--skip_training evaluates one run: give --out {seed_folder(Path(opt.out), opt.seed)}")
    if world_size() > 1:
        raise UsageError("--seeds starts processes of its own, so it cannot run under torchrun: use --nGPU")
    built_in = built_in and not any(isinstance(value, Factory) for value in vars(opt).values())
    if not (opt.command_line or built_in):
        raise UsageError(
            "--seeds runs the script again for each seed, so its options must come from parse_options() in a file; "
            "elsewhere, loop over seed="
        )
    state = State(agent, opt)
    with open_run(opt, opt.out, opt.resume) as folder, Interrupts(state):
        write_options(folder, stored(opt))
        command = launch.command_for(opt, 0) if opt.command_line else _from_options(opt, folder)
        folders = {seed: seed_folder(folder, seed) for seed in range(opt.seed, opt.seed + opt.seeds)}
        runs = {f"seed {seed}": {SEED: str(seed), SEED_FOLDER: str(out.absolute())} for seed, out in folders.items()}
        places = siblings.slots(agent.device, opt.nGPU, opt.seeds)
        say(f"Running {opt.seeds} seeds in {folder}, {len(places)} at a time.")
        statuses = siblings.run_all(command, runs, places, lambda: state.signal)
    again = f"To continue:\n{how_to_resume(opt, folder)}"
    if state.signal:
        raise Interrupted(state.signal, f"interrupted and saved. {again}")
    if failed := ", ".join(name for name, status in statuses.items() if status):
        if set(statuses.values()) == {siblings.MISTAKE}:
            raise UsageError("every seed failed, for the reason in its last lines above")
        finished = "; the others have finished" if 0 in statuses.values() else ""
        raise RankFailed(f"{failed} failed, for the reason in the lines above{finished}. {again}")
    saved = checkpoints.load(folders[opt.seed] / LAST, *EXPORTED, "training")
    state.out = folders[opt.seed]
    state.load_state_dict(saved["training"]["state"])
    agent.restore(saved)
    state.summary = {"out": str(folder), **_summary(folders)}
    state.best = state.summary["runs"][0]["best"]
    return state


def _from_options(opt: Options, folder: Path) -> launch.Command:
    named = [
        f"--{name}={vars(opt)[name]}" for name in ("device", "nGPU", *names_with(opt, Trait.CODE)) if vars(opt)[name]
    ]
    named += ["--quiet"] if opt.quiet else []
    return launch.Command([sys.executable, "-m", "framework", "train", "--resume", f"--out={folder}", *named], None)


def _summary(folders: dict[int, Path]) -> dict[str, Any]:
    names, values, _ = zip(*map(checkpoints.score_of, folders.values()), strict=True)
    mean, bounds = float(np.mean(values)), interval(values)
    spread = f", 95% interval {interval_text(values)}" if bounds else ""
    say(f"Best {names[0]} by seed: {', '.join(f'{value:.4g}' for value in values)}. Mean {mean:.4g}{spread}.")
    runs = [{"seed": seed, "out": str(folders[seed]), "best": best} for seed, best in zip(folders, values, strict=True)]
    return {"runs": runs, "metric": names[0], "mean": mean, "interval": bounds and list(bounds)}
