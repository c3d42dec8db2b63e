import csv
import json
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import pytest

import framework as rl
from framework.cli import main
from tests.helpers import as_json, lines, python

SMALL = ["--total_steps", "64", "--epoch_size", "32", "--num_forward_models", "2", "--rollout_length", "16"]
TOY = ["--env", "tests.toy_envs:Counting"]


def test_evaluate_and_skip_training_replay_the_best_checkpoint(capsys):
    as_json(capsys, "train", "--env", "CartPole-v1", "--optim", "a2c", "--out", "run", *SMALL)
    best = as_json(capsys, "train", "--skip_training", "--out", "run", "--csv", "b.csv")
    found = as_json(capsys, "evaluate", "run/best.safetensors", "--csv", "a.csv", "--num_forward_models", 7)
    assert found.items() > best.items()
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    header, *rows = csv.reader(Path("a.csv").read_text().splitlines())
    assert header == ["episode", "step", "reward", "action", "observation"]
    assert [row[0] for row in rows if row[1] == "0"] == list("0123456789")
    assert sum(float(row[2]) for row in rows) == pytest.approx(10 * best["return"])
    assert (rows[0][3] in "01", len(json.loads(rows[0][4]))) == (True, 4)
    assert len(lines("run")) == 2


@pytest.mark.parametrize("name", ["play.gif", "play.mp4"])
def test_video(name, capsys):
    as_json(capsys, "train", *TOY, "--out", "run", *SMALL)
    assert main(["evaluate", "run"]) == 2
    assert "--env tests.toy_envs:Counting" in capsys.readouterr().err
    result = as_json(capsys, "evaluate", "run", *TOY, "--episodes", 2, "--video", name)
    assert len(imageio.mimread(name)) == 2 * (result["length"] + 1)


def test_render_draws_in_a_window(capsys, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    frames = []
    monkeypatch.setattr("pygame.display.flip", lambda: frames.append(1))
    as_json(capsys, "train", "--env", "CartPole-v1", "--out", "run", "--max_episode_steps", 3, *SMALL)
    assert as_json(capsys, "evaluate", "run", "--render", "--episodes", 1)["length"] == len(frames) - 1 == 3


def test_a_module_that_registers_an_id_and_makes_the_models(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_rl.py").write_text(
        "import gymnasium, torch\n"
        "gymnasium.register('Mine-v0', 'tests.toy_envs:Match')\n"
        "def models(opt, observations, actions): return {'q': torch.nn.Linear(2, int(actions.n))}\n"
    )
    named = ["--env", "my_rl:Mine-v0", "--model_name", "my_rl:models"]
    flags = ["--env_kwargs", '{"kind": "discrete"}', "--actor", "q", "--total_steps", 64, "--warmup", 8]
    run = as_json(capsys, "train", *named, *flags)
    alone = rl.evaluate(
        rl.load_agent(run["out"], model_name="my_rl:models"), lambda: gym.make("Mine-v0", kind="discrete"), episodes=10
    )
    assert as_json(capsys, "evaluate", run["checkpoint"], *named)["returns"] == alone.returns.tolist()


def test_plot(capsys):
    for name in ("_first", "costs $1 or $\\2"):
        as_json(capsys, "train", *TOY, "--out", name, *SMALL)
    with Path("_first/metrics.jsonl").open("a") as file:
        file.write('{"epoch": 3, "st')
    assert as_json(capsys, "plot", "_first", "costs $1 or $\\2", "--out", "c.svg")["metrics"] == ["return", "length"]
    assert "_first" in Path("c.svg").read_text()
    assert main(["plot", "_first", "--metrics", "retrun"]) == main(["plot", "absent"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env CartPol-v1", "Did you mean: `CartPole`"),
        ("--optim sac", "needs an environment"),
        ("--env CartPole-v1 --optim ppo --tau 0.1", "ppo ignores --tau, which is for cacla, ddpg"),
        ("--env CartPole-v1 --optim dqn --nstep 3", "ignores --nstep"),
        ("--env CartPole-v1 --optim supervised", "--env works with --optim"),
        ("--env CartPole-v1 --sampling replay", "cannot use --sampling replay"),
        ("--env CartPole-v1 --env_kwargs {", "not JSON"),
        ('--env CartPole-v1 --env_kwargs {"mass":1}', "mass"),
        ("--env tests.toy_envs:Match", "missing a required argument: 'kind'"),
        ("--env CartPole-v1 --hidden_sizes 64,0", "greater than 0"),
        ("--env CartPole-v1 --csv x.csv", "for evaluation"),
        ("--env CartPole-v1 --optim dqn --recipe mujoco", "is for --optim ppo"),
    ],
)
def test_a_mistake_exits_2_with_a_message(words, message, capsys):
    assert main(["train", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_json_stands_alone_even_if_a_simulator_prints():
    Path("loud.py").write_text(
        "import os, gymnasium\ndef make():\n    os.write(1, b'hello')\n    return gymnasium.make('CartPole-v1')\n"
    )
    done = python("-m", "framework", "train", "--env", "loud:make", *SMALL, "--json")
    assert json.loads(done.stdout)["samples"] == 64
