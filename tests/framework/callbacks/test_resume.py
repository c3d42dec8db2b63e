import os
import shlex
import signal
import threading
import time
from functools import partial
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM, SIGUSR1

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch import nn

import framework as rl
from forward_models import IndexedDataset
from forward_models.envs import action_log
from forward_models.go import FMGo
from framework.callbacks import last_checkpoint
from framework.cli import main
from framework.io import checkpoints
from framework.updates import RULES
from tests import killable
from tests.helpers import lines, run_signs, same_weights
from tests.killable import limit_files, moyo, outcome
from tests.toy_envs import DISCRETE_RULES, REPLAY_RULES, Counting, Match, run


@pytest.mark.slow
def test_a_go_run_that_is_killed_anywhere_ends_with_the_same_bits(go_flags):
    command = ["train", *go_flags, "--maxepoch", 3, "--keep_every", 1, "--resume", "--out"]
    assert moyo(*command, "whole")[0] == 0
    often = ["--checkpoint_seconds", 1e-9]
    # Each process takes up what the one before it left.
    for folder, deaths in {
        "epochs": [("onStart", 1), ("onUpdate", 2), ("saving", 3), ("onEndEpoch", 2), ("saving", 1), ("onEnd", 1)],
        "batches": [("onUpdate", 3), ("onForward", 2), ("checkpoint_filename", 1), ("onStartEpoch", 1), ("saving", 3)],
    }.items():
        for number, (point, nth) in enumerate(deaths):
            more = ["--nthread", number % 3, *(often if folder == "batches" else [])]
            assert moyo(*command, folder, *more, at=(point, nth, SIGKILL))[0] == -SIGKILL
        assert moyo(*command, folder)[0] == 0
        assert outcome(folder) == outcome("whole")
        assert [path.name for path in Path(folder).glob(".*.partial")] == []


@pytest.mark.long
def test_a_signal_saves_and_gives_the_command_that_resumes(go_flags):
    assert moyo("train", *go_flags, "--out", "whole")[0] == 0
    words = ["train", *go_flags]
    for at, steps in ((("onUpdate", 2, SIGTERM), 2), (("onForward", 2, SIGUSR1), 4), (("saving", 2, SIGINT), 4)):
        status, output = moyo(*words, at=at)
        (folder,) = Path("runs").iterdir()
        assert status == 128 + at[2]
        assert checkpoints.load(folder / "last.safetensors", "training")["training"]["state"]["step"] == steps
        words = shlex.split(output.splitlines()[-1])
        words = words[words.index("train") :]
    assert moyo(*words)[0] == 0
    assert outcome(folder) == outcome("whole")


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(rule, marks=[] if rule in ("ppo", "sac") else pytest.mark.slow)
        for rule in RULES
        if rule not in ("supervised", "impala", "a3c", "alphazero")
    ],
)
@pytest.mark.long
def test_a_killed_run_on_environments_ends_with_the_same_bits(rule):
    flags = "--total_steps 240 --epoch_size 80 --episodes 2 --num_forward_models 2 --hidden_sizes 8 --device cpu"
    flags += f" --max_episode_steps 17 --env {'CartPole-v1' if rule in DISCRETE_RULES else 'Pendulum-v1'}"
    if rule in REPLAY_RULES:
        flags += " --warmup 30 --batchsize 8 --opt_interval 12 --updates_per_opt 2 --replay_capacity 90"
    else:
        flags += " --batchsize 20" if rule == "policy_gradient" else " --rollout_length 10"
    command = ["train", "--optim", rule, *flags.split(), "--resume", "--out"]
    assert moyo(*command, "whole")[0] == 0
    assert moyo(*command, "cut", "--checkpoint_seconds", 1e-9, at=("onUpdate", 2, SIGKILL))[0] == -SIGKILL
    assert moyo(*command, "cut", "--nthread", 2, at=("onEndEpoch", 2, SIGKILL))[0] == -SIGKILL
    status, output = moyo(*command, "cut")
    assert (status, "restart" in output) == (0, False)
    assert outcome("cut") == outcome("whole")


def resumed(make, rule="ppo", step=4, **options):
    with pytest.raises(KeyboardInterrupt):
        run(make, rule, {"onUpdate": lambda state: state.step == step and signal.raise_signal(SIGTERM)}, out="cut")
    return run(make, rule, out="cut", resume=True, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_with_masks_resumes_exactly(mode):
    def make():
        return SyncVectorEnv(
            [lambda: gym.wrappers.TransformObservation(Counting(), np.copy, None)] * 2, autoreset_mode=mode
        )

    assert same_weights(run(make, "q_learning").agent.bundle, resumed(make, "q_learning").agent.bundle)


def test_episodes_are_retraced_in_worker_processes():
    make = partial(gym.make, "Pendulum-v1", max_episode_steps=21)
    assert same_weights(run(make, "ppo").agent.bundle, resumed(make, nprocess=1).agent.bundle)


def unseeded(wrapper, *more):
    return wrapper(gym.make("Pendulum-v1", max_episode_steps=21), lambda x: x + np.random.default_rng().random(), *more)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (partial(unseeded, gym.wrappers.TransformObservation, None), 100),
        (partial(unseeded, gym.wrappers.TransformReward), 100),
        (partial(gym.make, "Pendulum-v1", max_episode_steps=21), 2),
    ],
)
def test_other_episodes_restart_and_the_run_says_so(make, limit, capsys, monkeypatch):
    monkeypatch.setattr(action_log, "MAX_STEPS", limit)
    state = resumed(make, "sac")
    assert "Pendulum-v1 (train) is not deterministic" in capsys.readouterr().out
    assert state.samples == 96


def test_a_finished_run_stays_finished_until_its_budget_grows():
    early = {"onEndEpoch": lambda state: state.epoch == 1 and state.stop()}
    for resume in (False, True):
        assert run_signs(early, out="stopped", resume=resume).epoch == 1
        assert run_signs(out="spent", resume=resume).epoch == 2
        assert (
            run_signs({"tune_lr": lambda state: state.agent.set_lr(0)}, out="low", resume=resume, minlr=1e-5).epoch == 1
        )
    assert run_signs(early, out="stopped", resume=True, maxepoch=3).epoch == 3
    assert [line["epoch"] for line in lines(run_signs(out="spent", resume=True, maxepoch=4).out)] == [1, 2, 3, 4]


@pytest.mark.parametrize("partition", ["train", "test"])
def test_a_changed_data_set_is_refused_by_name_but_a_moved_one_is_not(partition):
    def write(folder, name, shift=0):
        IndexedDataset.write(name, ({"s": [n + shift, 0.0, 1.0], "a": n % 2} for n in range(40)), folder)

    def train(folder, **options):
        names = iter(["train", "test"])
        return run_signs(make=lambda: IndexedDataset([next(names)], folder), out="run", resume=True, **options)

    for folder in ("here", "there"):
        write(folder, "train")
        write(folder, "test")
    train("here")
    assert train("there", maxepoch=3).epoch == 3
    write("there", partition, shift=1)
    with pytest.raises(rl.UsageError, match=f"there/{partition}.h5 has changed"):
        train("there", maxepoch=4)
    assert len(lines("run")) == 3


def test_other_changes_are_refused_by_name(go_flags, capsys):
    command = ["train", *go_flags, "--resume", "--out", "run"]
    assert main(command) == 0
    for change in (["--alpha", "1"], ["--seed", "1"], ["--no-data_augmentation"], ["--loss", "1pi@1"]):
        assert main([*command, *change]) == 2
        assert f"keeps the run's --{change[0][2:].removeprefix('no-')}" in capsys.readouterr().err
    opt = rl.parse_options(command[1:])
    opt.weight_decay = 0.5
    with pytest.raises(rl.UsageError, match="--weight_decay"):
        killable.jobs.train(opt)
    last = Path("run/last.safetensors")
    last.write_bytes(last.read_bytes()[:-1])
    assert main(command) == 2
    assert "run/last.safetensors is damaged" in capsys.readouterr().err
    last.unlink()
    assert main(command) == 2
    assert "has lost its last.safetensors" in capsys.readouterr().err


@pytest.mark.parametrize("verb", ["--resume", "--skip_training"])
def test_a_module_named_in_a_run_is_imported_only_if_it_is_given_again(verb, capsys):
    flags = ["--env", "tests.toy_envs:Counting", "--out", "run"]
    assert main(["train", *flags, "--total_steps", "8", "--rollout_length", "2", "--episodes", "1"]) == 0
    assert main(["train", verb, "--out", "run"]) == 2
    assert "pass --env tests.toy_envs:Counting" in capsys.readouterr().err
    assert main(["train", verb, *flags]) == 0


def test_two_runs_cannot_share_a_folder_and_the_lock_dies_with_its_process(go_flags, capsys):
    command = ["train", *go_flags, "--resume", "--out", "run"]
    first = killable.start(*command, at=("onUpdate", 5, signal.SIGSTOP))
    while first.is_alive() and not Path("run/last.safetensors").exists():
        time.sleep(0.02)
    assert main(command) == 2
    assert "in use by another run" in capsys.readouterr().err
    first.kill()
    first.join()
    assert moyo(*command)[0] == 0


@pytest.mark.parametrize(("size", "victim"), [(1000, "options.json"), (20_000, "last.safetensors")])
@pytest.mark.long
def test_a_full_disk_is_named_and_leaves_a_run_that_resumes(size, victim, go_flags):
    command = ["train", *go_flags, "--resume", "--out"]
    assert moyo(*command, "whole")[0] == 0
    moyo(*command, "cut", at=("onUpdate", 6, SIGKILL))
    status, output = moyo(*command, "cut", prepare=partial(limit_files, size))
    assert (status, "cannot write" in output, victim in output, "Traceback" in output) == (1, True, True, False)
    assert moyo(*command, "cut")[0] == 0
    assert outcome("cut") == outcome("whole")


def test_only_a_second_ctrl_c_quits_without_saving():
    def twice(second):
        return {"onUpdate": lambda state: [signal.raise_signal(number) for number in (SIGINT, second)]}

    with pytest.raises(KeyboardInterrupt, match="without saving"):
        run_signs(twice(SIGINT), out="abandoned")
    with pytest.raises(KeyboardInterrupt, match="resume=True, out='saved'"):
        run_signs(twice(SIGTERM), out="saved")
    assert [path.parent.name for path in Path().glob("*/last.safetensors")] == ["saved"]


def press_twice_while_stuck():
    def read(*_):
        for _ in range(2):
            os.kill(os.getpid(), SIGINT)
            time.sleep(0.3)
        threading.Event().wait()

    FMGo.read = read


def test_a_second_ctrl_c_ends_a_command_that_is_stuck(go_flags):
    assert moyo("train", *go_flags, "--nthread", 1, prepare=press_twice_while_stuck)[0] == -SIGINT


def test_saves_of_a_large_replay_memory_are_rationed_but_the_last_is_made(monkeypatch):
    saved = []

    def watch(path, parts, *rank, real=checkpoints.save):
        saved.extend([parts["training"]["state"]["epoch"]] if "training" in parts else [])
        real(path, parts)

    monkeypatch.setattr(checkpoints, "save", watch)
    monkeypatch.setattr(last_checkpoint, "SAVING_SHARE", 1e-9)
    run(partial(Match, "box"), "sac", epoch_size=24)
    monkeypatch.setattr(last_checkpoint, "LARGE_MEMORY", 100)
    run(partial(Match, "box"), "sac", epoch_size=24)
    assert saved == [1, 2, 3, 4, 1, 4]


def test_a_best_that_is_newer_than_the_last_save_is_not_lost():
    def scored(scores, crash=None):
        return {
            "onForward": lambda state: state.log("score", scores[state.epoch]),
            "checkpoint_filename": lambda state, err: f"copy-{err:.0f}",
            "onEndEpoch": lambda state: state.epoch == crash and 1 / 0,
        }

    options = {"out": "run", "resume": True, "loss": "score", "maximize": True}
    with pytest.raises(ZeroDivisionError):
        run_signs(scored({1: 1, 2: 9}, crash=2), **options)
    run_signs(scored({2: 2}), **options)
    assert checkpoints.load("run", "score") == {"score": {"score": 9}}
    assert run_signs(scored({}), **options).saved_filename == "run/copy-2"


def test_a_new_budget_replaces_one_that_a_callback_set():
    assert run_signs({"onEndEpoch": lambda state: setattr(state.opt, "total_steps", 24)}, out="run").epoch == 1
    assert run_signs(out="run", resume=True, maxepoch=3).epoch == 3


def test_the_checkpoint_of_another_run_is_refused():
    run_signs(out="ours")
    (run_signs(seed=5).out / "last.safetensors").replace("ours/last.safetensors")
    with pytest.raises(rl.UsageError, match="belongs to another run: its --seed is 5, not 0"):
        run_signs(out="ours", resume=True)


def test_statistics_of_batch_norm_that_overflow_are_not_saved():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2))
    with pytest.raises(FloatingPointError, match="running_var"):
        run_signs({"onUpdate": lambda _: model[0].running_var.fill_(torch.inf)}, model=model, out="run")
    assert list(Path("run").glob("*.safetensors")) == []
