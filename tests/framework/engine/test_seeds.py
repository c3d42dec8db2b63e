import signal
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

import framework as rl
from tests.helpers import ENV, as_json, lines, python, run_signs, same_weights

SMALL = "--env CartPole-v1 --total_steps 640 --epoch_size 64 --num_forward_models 2 --rollout_length 16 --device cpu"
SCRIPT = """
import torch, framework as rl
from tests.toy_data import rows
opt = rl.parse_options(maxepoch=2)
agent = rl.Agent(rl.Bundle(torch.nn.Linear(3, 2), torch.nn.CrossEntropyLoss()), opt)
print("ended", rl.run_rl(agent, {"forward_model_generator": lambda *_: rows()}).samples)
"""


@pytest.fixture(autouse=True)
def children_find_us(monkeypatch):
    for name, value in ENV.items():
        monkeypatch.setenv(name, value)


@pytest.mark.slow
def test_seeds_resume_as_a_whole_and_end_with_a_mean_and_an_interval(capsys):
    command = [
        sys.executable,
        "-m",
        "framework",
        "train",
        *SMALL.split(),
        "--seed",
        "4",
        "--seeds",
        "3",
        "--out",
        "all",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "| epoch 1 " in line)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 128 + signal.SIGINT
    result = as_json(capsys, "train", "--resume", "--out", "all")
    best = [run["best"] for run in result["runs"]]
    assert [run["seed"] for run in result["runs"]] == [4, 5, 6]
    assert result["interval"] == pytest.approx(stats.t.interval(0.95, 2, sum(best) / 3, stats.sem(best)), rel=1e-3)
    for seed in (4, 6):
        as_json(capsys, "train", *SMALL.split(), "--seed", seed, "--out", seed)
        assert same_weights(*(rl.load_agent(f"{run}/last.safetensors").bundle for run in (seed, f"all/seed-{seed}")))


@pytest.mark.slow
def test_a_script_runs_again_for_each_seed():
    Path("script.py").write_text(SCRIPT)
    for more, samples in (([], 106), (["--resume", "--maxepoch", 3], 159)):
        done = python("script.py", "--seeds", 2, "--out", "all", *more)
        assert done.stdout.endswith(f"ended {samples}\n"), done.stdout + done.stderr
    first, second = (lines(f"all/seed-{seed}") for seed in (0, 1))
    assert (first[2]["lr"], first[0]["train"] == second[0]["train"]) == ({"policy": 1e-3}, False)


def test_a_built_in_job_needs_no_command_line():
    state = rl.train(rl.parse_options(SMALL.split(), seeds=1, seed=7, out="all"))
    assert (state.out, state.samples) == (Path("all/seed-7"), 640)


def test_options_that_no_command_line_gave_are_refused():
    with pytest.raises(rl.UsageError, match="runs the script again"):
        run_signs(seeds=2)


def test_plot_groups_seeds_and_labels_by_the_options_that_differ(capsys):
    for name, alpha, seed in (("a", 0.1, 0), ("b", 0.1, 1), ("c", 0.2, 0)):
        run_signs(out=name, alpha=alpha, seed=seed, momentum=alpha, optimizer="sgd")
    result = as_json(capsys, "plot", "a", "b", "c", "--x", "seconds", "--out", "plot.svg")
    assert result["groups"] == {"alpha=0.1, momentum=0.1": ["a", "b"], "alpha=0.2, momentum=0.2": ["c"]}
    assert "range of the seeds" in Path("plot.svg").read_text()
    run_signs(out="d", alpha=0.2, momentum=0.2, optimizer="sgd")
    assert as_json(capsys, "plot", "c", "d")["groups"] == {"c": ["c"], "d": ["d"]}


ONE_BAD_SEED = """
import gymnasium as gym, framework as rl
opt = rl.parse_options(optim="ppo", total_steps=16, num_forward_models=1, rollout_length=16, episodes=1)
make = lambda *_: gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda r: r if opt.seed else "bad")
try:
    rl.run_rl(rl.make_agent(make(), opt), {"forward_model_generator": make})
except ValueError as error:
    print(error)
    raise SystemExit(2)
"""


def test_one_seeds_mistake_leaves_the_others_to_finish():
    Path("script.py").write_text(ONE_BAD_SEED)
    done = python("script.py", "--seeds", 3, "--out", "all")
    assert "seed 0 failed, for the reason in the lines above; the others have finished" in done.stderr
    assert [len(lines(f"all/seed-{seed}")) for seed in (1, 2)] == [1, 1]
