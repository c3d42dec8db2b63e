"""Runs that cannot go on end soon, and say why."""

import os
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch

from bundles import memory
from framework.cli import main
from framework.engine import watchdog
from tests.helpers import run_signs
from tests.killable import moyo
from tests.toy_envs import Counting

SMALL = [
    "--total_steps",
    "64",
    "--epoch_size",
    "32",
    "--num_forward_models",
    "2",
    "--rollout_length",
    "8",
    "--device",
    "cpu",
    "--out",
    "run",
]


class Hangs(Counting):
    def step(self, action):
        if self.steps == 5:
            os.kill(int(os.environ["TRAINER"]), signal.SIGTERM)
            time.sleep(60)
        return super().step(action)


def impatient():
    watchdog.STUCK_SECONDS, os.environ["TRAINER"] = 1, str(os.getpid())


@pytest.mark.parametrize("more", ["", "--nthread 2", "--nprocess 1"])
def test_sigterm_ends_a_run_whose_environment_hangs(more):
    status, output = moyo("train", "--env", f"{__name__}:Hangs", *SMALL, *more.split(), prepare=impatient)
    assert (status, "has not returned" in output) == (128 + signal.SIGTERM, True), output


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_a_hangup_or_quit_saves(number):
    assert moyo("train", "--env", "CartPole-v1", *SMALL, at=("onUpdate", 3, number))[0] == 128 + number
    assert "after 3 updates" in moyo("train", "--resume", "--out", "run")[1]


def test_a_dead_worker_is_not_the_users_mistake(capsys):
    dying = ["--env", "tests.toy_envs:Counting", "--env_kwargs", '{"fault": "die"}', "--nprocess", "1"]
    assert main(["train", *dying, *SMALL]) == 1
    assert "died" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("job", "size"),
    [
        ("go", "--batchsize 1000000000"),
        ("go", "--channels 1000000"),
        ("go", "--blocks 1000000000"),
        ("dqn", "--batchsize 1000000000"),
        ("dqn", "--replay_capacity 1000000000000 --total_steps 1000000000000"),
        ("policy_gradient", "--batchsize 1000000000"),
        ("ppo", "--hidden_sizes 1000000 1000000"),
        ("ppo", "--num_forward_models 1000000000"),
        ("ppo", "--rollout_length 1000000000"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_by_name(capsys, go_flags, job, size):
    flags = go_flags if job == "go" else ["--env", "CartPole-v1", "--optim", job]
    assert main(["train", *flags, *size.split()]) == 2
    assert size.split()[0] in capsys.readouterr().err


def with_one_gigabyte():
    limit = psutil.Process().memory_info().vms + 10**9
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def test_a_ulimit_counts():
    status, output = moyo("train", "--env", "CartPole-v1", "--hidden_sizes", 9000, 9000, prepare=with_one_gigabyte)
    assert (status, "--hidden_sizes 9000 9000 needs" in output) == (2, True), output


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("5:memory:/docker/x", "memory/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(monkeypatch, line, file):
    Path("own").write_text(line)
    Path(file).parent.mkdir()
    Path(file).write_text(f"{psutil.Process().memory_info().rss + 10**8}\n")
    monkeypatch.setattr(memory, "CGROUPS", Path())
    monkeypatch.setattr(memory, "OWN_CGROUPS", Path("own"))
    assert memory.available_bytes() == pytest.approx(10**8, rel=0.2)


def test_running_out_of_memory_is_explained(monkeypatch, capsys):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    with pytest.raises(torch.OutOfMemoryError, match="Halve --batchsize"):
        run_signs(optim=fail)
    monkeypatch.setattr("framework.Agent.optimize", fail)
    assert main(["train", "--env", "CartPole-v1", *SMALL]) == 1
    assert "double --accumulate" in capsys.readouterr().err
