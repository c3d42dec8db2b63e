"""What users' programs rely on. public.txt is today's interface, and released/ keeps that of each release."""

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
from framework.tasks.registry import RECIPES
from framework.updates import OTHER_NAMES, RULES
from scripts.docs_site import PACKAGES, SWITCHES, train_commands
from tests.helpers import ROOT, python

METHODS = {
    rl.Agent: "optimize update predict sample value sync_target get_lr set_lr reduce_lr reset_optimizer save load "
    "prepare_env start_episode estimate",
    rl.Bundle: "forward output",
    rl.Options: "to_dict",
    rl.State: "log stop",
    IndexedDataset: "write column",
}
STATE = "agent opt sample signature epoch maxepoch t step samples progress seconds errs test_errs best model_saved"
STATE += " saved_filename times out rank history envs"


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
            made_by_us = name in (
                "State",
                "Evaluation",
                "Options",
                "Position",
                "Record",
                "ForwardModel",
                "BatchedForwardModel",
            )
            yield f"{package.__name__}.{name}{'' if made_by_us else parameters(getattr(package, name))}"
    for kind, names in METHODS.items():
        yield from (f"{kind.__name__}.{name}{parameters(getattr(kind, name))}" for name in names.split())
    yield f"State: {' '.join(name for name in STATE.split() if name in {*dir(rl.State), *rl.State.__annotations__})}"
    yield from (f"callback {name}({', '.join(arguments)})" for name, arguments in HOOKS.items())
    yield from (f"--recipe: {' '.join(RECIPES)}", f"--optim also: {' '.join(OTHER_NAMES)}")
    yield from (f"{name}: {' '.join(sorted(flags(name)))}" for name in COMMANDS if name != "train")
    jobs = {job: flags(*job.split()) for job in train_commands()}
    common = set.intersection(*jobs.values())
    yield f"train: {' '.join(sorted(common))}"
    yield from (f"{job}: {' '.join(sorted(own - common))}" for job, own in jobs.items())


def promises(lines):
    """Each name, flag and default on its own, and each argument with its place if it can be given by place."""
    lines, found = list(lines), set()
    lines.remove(shared := next(line for line in lines if line.startswith("train: ")))
    common = shared.split()[1:]
    for line in lines:
        if ": " in line:
            subject, names = line.split(": ")
            found |= {(subject, name) for name in [*names.split(), *(common if subject.startswith("train") else ())]}
            continue
        name, _, arguments = line.removesuffix(")").partition("(")
        found.add((name,))
        by_place = True
        for place, argument in enumerate(filter(None, arguments.split(", "))):
            by_place &= not argument.startswith("*")
            found |= {(name, argument), *[(name, argument, place)] * by_place} - {(name, "*")}
    return found


def new_requirements(before, now):
    """Arguments without a default, which a released call would lack."""
    known = {each[0] for each in before if len(each) == 1}
    return {each for each in now - before if each[0] in known and re.fullmatch(r"\w+", each[1])}


def unlisted(gone, changelog):
    """Those that no line under a heading "Removed" gives in code font, together with what they belonged to.

    What "has gone" takes its flags or arguments along.
    """
    sections = re.findall(r"^### Removed\n(.*?)(?=^#|\Z)", changelog, re.M | re.S)
    listed = [re.findall(r"`([^`]+)`", line) for section in sections for line in section.splitlines()]

    wholes = [
        each.removeprefix("moyo ") for part in sections for each in re.findall(r"^- `([^`]+)` has gone", part, re.M)
    ]
    gone = {each for each in gone if not any(f"{each[0]} ".startswith(f"{whole} ") for whole in wholes)}

    def is_in(quoted, subject, name=None, *_):
        has_subject = any(f"{subject} ".startswith(f"{each.removeprefix('moyo ')} ") for each in quoted)
        return has_subject and (name is None or not {name.partition("=")[0], f"--{name}"}.isdisjoint(quoted))

    return {each for each in gone if not any(is_in(quoted, *each) for quoted in listed)}


@pytest.fixture(scope="module")
def today():
    return list(interface())


def test_a_change_of_the_public_names_and_flags_is_written_down(today):
    assert today == (ROOT / "tests/public.txt").read_text().splitlines()


@pytest.mark.parametrize("release", sorted(ROOT.glob("tests/released/*.txt")), ids=lambda path: path.stem)
def test_no_released_name_argument_or_flag_has_gone(today, release):
    before, now = promises(release.read_text().splitlines()), promises(today)
    assert unlisted(before - now, (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")) == set()
    assert new_requirements(before, now) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("framework.run_rl(", "framework.run("),
        ("run_rl(agent, callbacks", "run_rl(callbacks, agent"),
        ("sync_target(self, tau=1.0", "sync_target(self, tau=0.5"),
        ("Agent.optimize(self, sample", "Agent.optimize(self, sample, more"),
        (" ppo_epochs", ""),
    ],
)
def test_a_break_of_a_release_would_be_noticed(old, new):
    text = (ROOT / "tests/released/0.1.0.txt").read_text()
    before, now = promises(text.splitlines()), promises(text.replace(old, new).splitlines())
    assert before - now or new_requirements(before, now)


def test_only_a_removal_that_the_changelog_lists_is_allowed():
    gone = {
        ("train --optim ppo", "clip"),
        ("train --optim sac", "clip"),
        ("framework.train",),
        ("Agent.save", "path", 1),
    }
    entries = (
        "- `moyo train --optim ppo` has no `--clip`.\n- `framework.train` has gone.\n- `Agent.load` has no `path`.\n"
    )
    assert unlisted(gone, f"### Removed\n\n{entries}") == {("train --optim sac", "clip"), ("Agent.save", "path", 1)}
    assert unlisted(gone, f"### Removed\n\n### Added\n\n{entries}") == gone


def test_help_loads_no_slow_library():
    commands = [*COMMANDS, *(f"train --optim {rule}" for rule in RULES), *(f"train {s}" for s in SWITCHES.values())]
    script = f"import contextlib, sys\nfrom framework.cli import main\nfor words in {commands}:\n"
    script += " with contextlib.suppress(SystemExit): main([*words.split(), '--help'])\n"
    done = python("-c", script + "sys.exit(' '.join({'torch', 'numba', 'gymnasium', 'h5py'} & {*sys.modules}) or 0)")
    assert (done.returncode, done.stderr, done.stdout.count("usage: moyo ")) == (0, "", len(commands))
