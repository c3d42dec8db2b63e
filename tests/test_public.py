"""What users' programs rely on. A line of public.txt may be added or extended, but never lose a name."""

import contextlib
import importlib
import inspect
import io
import re

import pytest

import framework as rl
from forward_models import IndexedDataset
from framework.callbacks.table import HOOKS
from framework.cli import COMMANDS, main
from framework.tasks.registry import RECIPES, TASKS
from framework.updates import OTHER_NAMES
from tests.helpers import ROOT, python

PACKAGES = ("framework", "bundles", "bundles.go", "forward_models", "forward_models.go")
METHODS = {
    rl.Agent: "optimize update predict sample value sync_target get_lr set_lr reduce_lr reset_optimizer save load "
    "prepare_env",
    rl.Bundle: "forward output",
    rl.Options: "to_dict",
    rl.State: "log stop",
    IndexedDataset: "write column",
}
SWITCHES = {"SelfPlay": "--self_play ", "Offline": "--minari ID ", "GoAlphaZero": "--game go "}
STATE = "agent opt sample signature epoch maxepoch t step samples progress seconds errs test_errs best model_saved"
STATE += " saved_filename times out rank"


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # an exception
        return "()"
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in found]))


def flags(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit):
        main([*words, "--help"])
    return set(re.findall(r"(?:^  |, )--(\w+)(?![\w-])", out.getvalue(), re.M)) - {"help"}


def interface():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            made_by_us = name in ("State", "Options", "Position", "ForwardModel", "BatchedForwardModel")
            yield f"{package.__name__}.{name}{'' if made_by_us else parameters(getattr(package, name))}"
    for kind, names in METHODS.items():
        yield from (f"{kind.__name__}.{name}{parameters(getattr(kind, name))}" for name in names.split())
    yield f"State: {' '.join(name for name in STATE.split() if name in {*dir(rl.State), *rl.State.__annotations__})}"
    yield from (f"callback {name}({', '.join(arguments)})" for name, arguments in HOOKS.items())
    yield from (f"--recipe: {' '.join(RECIPES)}", f"--optim also: {' '.join(OTHER_NAMES)}")
    yield from (f"{name}: {' '.join(sorted(flags(name)))}" for name in COMMANDS if name != "train")
    jobs = {}
    for task in sorted(TASKS, key=lambda task: task.explicit):
        switch = SWITCHES.get(type(task).__name__, "")
        jobs |= {job: flags(*job.split()) for job in (f"train {switch}--optim {rule}" for rule in task.rules)}
    common = set.intersection(*jobs.values())
    yield f"train: {' '.join(sorted(common))}"
    yield from (f"{job}: {' '.join(sorted(own - common))}" for job, own in jobs.items())


def test_the_public_names_and_flags_are_those_that_were_released():
    assert list(interface()) == (ROOT / "tests/public.txt").read_text().splitlines()


def test_help_does_not_load_torch():
    script = "import contextlib, sys\nfrom framework.cli import COMMANDS, main\nfor name in COMMANDS:\n"
    script += " with contextlib.suppress(SystemExit): main([name, '--help'])\nsys.exit('torch' in sys.modules)"
    done = python("-c", script)
    assert (done.returncode, done.stdout.count("usage: moyo ")) == (0, len(COMMANDS))
