import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest
import torch

import framework as rl
from forward_models.envs import make, registry
from forward_models.protocol import ForwardModelError
from framework.cli import main
from framework.errors import UsageError
from tests.helpers import as_json, lines, python, same_weights
from tests.toy_envs import assert_resumes_exactly, run

INVADERS = partial(make.make_env, "ALE/SpaceInvaders-v5", {}, None, True)  # 3 lives, and 5 to 30 points a hit
SMALL = "--total_steps 16 --epoch_size 16 --rollout_length 8 --num_forward_models 1 --episodes 1 --max_episode_steps 5"


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "BreakoutNoFrameskip-v4"])
def test_observations_equal_those_of_the_standard_wrappers(name):
    ours = make.make_env(name, {}, None, True)
    theirs = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(gym.make(name, frameskip=1)), 4)
    np.testing.assert_array_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
    for action in np.random.default_rng(0).integers(4, size=100):
        one, other = ours.step(action), theirs.step(action)
        np.testing.assert_array_equal(one[0], other[0])
        assert one[1:4] == other[1:4]


def test_training_sees_clipped_rewards_and_lost_lives_but_the_score_is_true():
    seen = {"train": [], "test": []}
    watch = {"onSample": lambda state: seen[state.signature].append(state.sample)}
    sizes = {"num_forward_models": 1, "rollout_length": 1000, "total_steps": 1000, "epoch_size": 1000, "episodes": 1}
    state = run(
        lambda: gym.wrappers.TransformObservation(
            INVADERS(), lambda s: s[0, 0, :2], gym.spaces.Box(0, 255, (2,), np.uint8)
        ),
        "ppo",
        watch,
        **sizes,
    )
    (rollout,) = seen["train"]
    r, ends = rollout["r"].flatten(), rollout["terminated"].flatten().nonzero().flatten()
    games = len(ends) // 3
    assert set(r.tolist()) == {0, 1} and games
    assert lines(state.out)[-1]["train"]["length"] == (ends[3 * games - 1] + 1) / games
    assert lines(state.out)[-1]["train"]["return"] >= 5 * r[: ends[3 * games - 1] + 1].sum() / games
    tested = seen["test"][-int(state.test_errs["length"]) :]
    assert sum(each["terminated"].sum() for each in tested) == 1
    assert torch.cat([each["r"] for each in tested]).sum() == state.test_errs["return"]


def test_it_resumes_to_the_same_bits():
    assert_resumes_exactly(
        INVADERS, "q_learning", replay_capacity=200, max_episode_steps=20, episodes=1, total_steps=48
    )


def test_the_id_alone_trains_and_is_evaluated_and_filmed_alike(capsys):
    done = python("-m", "framework", "train", "--env", "ALE/Pong-v5", *SMALL.split(), "--out", "pong")
    assert done.returncode == 0, done.stderr
    agent = rl.load_agent("pong")
    assert agent.actor.observation_space.shape == (4, 84, 84)
    assert (list(agent.bundle.models), agent.opt.hidden_sizes) == (["policy,value"], (512,))
    assert as_json(capsys, "evaluate", "pong", "--video", "pong.gif")["length"] == 5
    assert imageio.mimread(Path("pong.gif"))[0].shape[:2] == (210, 160)
    as_json(capsys, "evaluate", "pong", "--record", "pong-v0")
    sizes = "--total_steps 4 --batchsize 4 --episodes 1 --hidden_sizes 4 --out clone"
    as_json(capsys, "train", "--minari", "pong-v0", *sizes.split())
    assert rl.load_agent("clone").opt.atari


def test_raw_frames_are_not_used_without_a_word(capsys):
    assert not main(["train", "--env", "ALE/Pong-v5", "--no-atari", "--hidden_sizes", "4", *SMALL.split()])
    assert "from raw frames; --atari" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("CartPole-v1", {}, "id of an Atari game"),
        ("ALE/Pong-v5", {"frameskip": 2}, "sets frameskip"),
        ("ALE/Ping-v5", {}, "Pong"),
    ],
)
def test_refusals(name, kwargs, message):
    with pytest.raises(ForwardModelError, match=message):
        make.make_env(name, kwargs, None, True)


def test_without_ale_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(ForwardModelError, match="extra `atari`"):
        make.make_env("ALE/Other-v5", {})


def test_an_installed_package_is_imported_for_its_id(monkeypatch, tmp_path):
    (tmp_path / "mazes.py").write_text("import gymnasium\ngymnasium.register('Maze-v3', 'tests.toy_envs:Counting')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "PACKAGES", ("not_installed", "mazes"))
    assert make.make_env("Maze-v3", {}).spec.id == gym.registry.pop("Maze-v3").id


def test_your_own_id_is_not_taken_for_a_game_of_that_name(monkeypatch):
    monkeypatch.setattr(registry, "spec_of", None)
    assert not rl.parse_options(["--env", "mine:Pong-v0"]).atari


def test_a_critic_with_its_own_rate_gets_its_own_network():
    opt = rl.parse_options(["--env", "ale_py:ALE/Pong-v5", "--critic_alpha", "0.1"])
    assert opt.atari and not opt.shared_model


def test_it_is_refused_for_a_scripts_own_environments():
    with pytest.raises(UsageError, match="--atari needs --env"):
        rl.parse_options([], optim="ppo", atari=True)


def bare_game(*_):
    return gym.make("ALE/Pong-v5")


def test_a_scripts_bare_game_is_preprocessed_as_the_commands_is(capsys):
    flags = ["--env", "ALE/Pong-v5", "--hidden_sizes", "4", "--device", "cpu", *SMALL.split()]
    as_json(capsys, "train", *flags, "--out", "command")
    opt = rl.parse_options(flags)
    state = rl.run_rl(rl.make_agent(bare_game(), opt), {"forward_model_generator": bare_game})
    assert same_weights(state.agent.bundle, rl.load_agent("command/last.safetensors").bundle)


def test_a_users_model_is_not_given_frames_on_a_guess():
    opt = rl.parse_options(["--env", "ALE/Pong-v5", *SMALL.split()])
    models = {name: torch.nn.Linear(160, 6) for name in ("policy", "value")}
    with pytest.raises(UsageError, match="give --atari for the standard preprocessing, or --no-atari"):
        rl.run_rl(rl.make_agent(opt.env, opt, bundle=rl.Bundle(models)), {"forward_model_generator": bare_game})
