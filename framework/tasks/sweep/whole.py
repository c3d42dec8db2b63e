"""A sweep from its start to its config file."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch
from optuna.trial import TrialState

from framework.comm import siblings
from framework.comm.launch import threads_for
from framework.comm.ranks import say
from framework.config.flags import flags_of
from framework.config.run import COMMON
from framework.errors import RankFailed, UsageError
from framework.io import checkpoints, shell
from framework.io.intervals import interval, interval_text
from framework.io.run_folder import LOCK, lock_folder, replace_text
from framework.io.tables import table
from framework.tasks.option_sources import UNCHOSEN
from framework.tasks.sweep.options import SweepOptions
from framework.tasks.sweep.runs import Job, Runs
from framework.tasks.sweep.search import Search, open_study, rounded, trial_folder
from framework.tasks.sweep.space import as_flags, distributions, read_space, settings_of
from framework.updates import rules_named

PLAN, BEST_CONFIG = "sweep.json", "best.toml"
FRESH_SEEDS = 1_000_000  # beyond those of the trials


def sweep(opt: SweepOptions, flags: list[str]) -> dict[str, Any]:
    if not opt.out:
        raise UsageError("give --out, the folder of the sweep")
    folder, job = Path(opt.out).expanduser(), Job(opt.script, flags)
    text, config = job.config()
    if config.get("seeds"):
        raise UsageError("a trial has one seed: give --final_seeds for the winner, and not --seeds")
    # A flag without a value is missing from a config, and one that is left open is named in a comment.
    known = dict.fromkeys(re.findall(r"(?m)^# (\w+) is left open", text)) | config
    rule = max(rules_named(config["optim"]), key=lambda each: _fit(each, known))
    known = dict.fromkeys(flags_of([*COMMON, rule.options])) | known
    known.pop(UNCHOSEN, None)
    space = distributions(read_space(opt.space) if opt.space else rule.search_space, known, opt.keep)
    plan = {"config": text, "space": {name: optuna.distributions.distribution_to_json(x) for name, x in space.items()}}
    places = _places(config, opt)
    with _opened(folder, plan | {"seed": opt.seed}, opt.resume), Runs(job, places).closing() as runs:
        say(
            f"Searching {', '.join(space)} in {folder}, {len(places)} at a time. --keep NAME leaves one as it is given."
        )
        with open_study(folder, opt) as study:
            Search(study, space, folder, opt).run(runs)
            if not study.get_trials(states=[TrialState.COMPLETE]):
                reasons = [trial.user_attrs["failure"] for trial in study.trials if "failure" in trial.user_attrs]
                raise UsageError(f"no trial has finished: {reasons[-1]}")
            winner, count = study.best_trial, len({trial.user_attrs.get("run") for trial in study.trials} - {None})
        settings, number = settings_of(winner.params), winner.user_attrs["run"]
        replace_text(folder / BEST_CONFIG, job.config(*as_flags(settings))[0])
        say(f"Trial {number} is the best of {count}: {shell.join(as_flags(rounded(winner.params)))}")
        metric, _, maximize = checkpoints.score_of(trial_folder(folder, winner))
        finals = _finals(runs, {"given": [], f"trial-{number}": as_flags(settings)}, folder / "final", opt)
    result = {"out": str(folder), "config": str(folder / BEST_CONFIG), "trials": count, "metric": metric}
    return result | {"settings": settings} | _verdict(finals, metric, bool(maximize), folder / BEST_CONFIG)


def _fit(rule: Any, known: Mapping[str, Any]) -> int:
    """Several rules may have one name, and the job's has its flags."""
    return sum(
        1 if name in known else -1 for name, spec in flags_of([rule.options]).items() if spec.default is not None
    )


def _places(config: Mapping[str, Any], opt: SweepOptions) -> list[dict[str, str]]:
    named, ranks = config.get("device", "auto"), config.get("nGPU", 1)
    device = torch.device(named if named != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
    places = siblings.slots(device, ranks, opt.parallel or 1024)
    if not opt.parallel:
        return places
    threads = {"OMP_NUM_THREADS": str(threads_for(opt.parallel * ranks))}
    return [places[number % len(places)] | threads for number in range(opt.parallel)]


@contextmanager
def _opened(folder: Path, plan: dict[str, Any], resume: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if not lock_folder(folder, stack):
            raise UsageError(f"--out {folder} is in use by another run")
        if not (folder / PLAN).exists():
            if any(path.name != LOCK for path in folder.iterdir()):
                raise UsageError(f"--out {folder} holds other files: name a new folder")
            replace_text(folder / PLAN, json.dumps(plan, indent=2) + "\n")
        elif not resume:
            raise UsageError(f"--out {folder} already holds a sweep: continue it with --resume, or name a new folder")
        elif json.loads((folder / PLAN).read_bytes()) != plan:
            raise UsageError(f"the sweep in {folder} has other settings, or another space: repeat its flags")
        yield


def _finals(runs: Runs, entrants: Mapping[str, list[str]], folder: Path, opt: SweepOptions) -> list[list[float]]:
    """Each one's scores. A run that fails has none."""
    seeds = [opt.seed + FRESH_SEEDS + number for number in range(opt.final_seeds)]
    folders = {(name, seed): folder / name / f"seed-{seed}" for seed in seeds for name in entrants}
    waiting, failed = list(folders), set[Path]()
    if seeds:
        say(f"Running it on {len(seeds)} fresh seeds, beside the settings as given.")
    while waiting or runs.running:
        while waiting and runs.free:
            name, seed = waiting.pop(0)
            runs.start([*entrants[name], f"--seed={seed}"], folders[name, seed])
        for run in runs.ended():
            if run.process.returncode:
                say(f"{run.folder} failed: {run.reason}")
                failed.add(run.folder)
    if any(each.parent.name != "given" for each in failed):
        raise RankFailed("the winner fails on fresh seeds, for the reason above: search a narrower --space")
    finished = [[folders[name, seed] for seed in seeds if folders[name, seed] not in failed] for name in entrants]
    return [[checkpoints.score_of(each)[1] for each in part] for part in finished]


def _verdict(finals: list[list[float]], metric: str, maximize: bool, config: Path) -> dict[str, Any]:
    given, winner = finals
    result: dict[str, Any] = {"given": given, "winner": winner}
    if winner:
        rows = [("as given", given), ("winner", winner)]
        cells = ([name, len(x), f"{np.mean(x):.4g}" if x else "", interval_text(x)] for name, x in rows)
        say(table([["settings", "seeds", metric, "95% interval"], *cells]))
    if winner and len(given) == len(winner):
        leads = np.subtract(winner, given) * (1 if maximize else -1)
        result |= {"lead": float(leads.mean()), "lead_interval": (bounds := interval(leads))}
        if leads.mean() <= 0:
            say("The winner was lucky: on fresh seeds, it is no better than the settings as given.")
        elif bounds is None or bounds[0] <= 0:
            say(f"The winner leads by {leads.mean():.4g}, which may be chance. More --final_seeds would tell.")
        else:
            say(f"The winner leads by {leads.mean():.4g} (95% interval {interval_text(leads)}).")
    say(f"To train with its settings, give {shell.join(['--config', str(config)])}")
    return result
