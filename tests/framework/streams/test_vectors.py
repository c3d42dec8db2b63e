"""Vector environments that work in tensors, and those that an environment brings along."""

import signal
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.vector import AutoresetMode

import framework as rl
from forward_models.envs import action_log, snapshots
from forward_models.protocol import ForwardModelError
from framework.errors import Interrupted
from tests.helpers import lines, same_weights
from tests.toy_envs import Walks, run, samples_of

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
ON_HOST = {"max_episode_steps": 1000}  # which needs the values there


@pytest.mark.parametrize("mode", MODES)
def test_a_rollout_on_the_device_equals_one_on_the_host(mode):
    ours, theirs = (samples_of(partial(Walks, mode), "ppo", out=str(len(more)), **more) for more in ({}, ON_HOST))
    torch.testing.assert_close(ours, theirs)
    assert ours[0]["s"][:5, 0, 0].tolist() == [0, 1, 0, 1, 0]
    assert ours[0]["s_next"][:5, 0, 0].tolist() == [1, 2, 1, 2, 1]
    for one, other in zip(lines("0"), lines("1"), strict=True):
        assert one["train"] == pytest.approx(other["train"])


def test_no_step_of_a_rollout_is_copied_to_the_host(monkeypatch):
    def forbid(state):
        for name in ("numpy", "__array__"):
            monkeypatch.setattr(torch.Tensor, name, None)

    def allow(state):
        if state.step == 1:
            forbid(state)
        if state.step == 3:
            monkeypatch.undo()

    assert run(Walks, "ppo", {"onUpdate": allow}, epoch_size=96).step == 3


def test_a_replay_buffer_is_filled_from_one():
    sample = samples_of(Walks, "sac", return_steps=1)[-1]
    assert torch.equal(sample["r"], sample["s"][:, 0] + 1)


def test_a_step_that_raises_is_not_taken_again():
    steps = []

    class Faulty(Walks):
        def take(self, actions):
            steps.append(actions)
            raise RuntimeError("jammed")

    with pytest.raises(RuntimeError, match="jammed"):
        run(Faulty, "ppo")
    assert len(steps) == 1


def test_last_observations_may_come_by_row():
    class ByRow(Walks):
        def step(self, actions):
            *rest, terminated, truncated, info = super().step(actions)
            rows = np.full(self.num_envs, None)
            for row in (terminated | truncated).nonzero().flatten().tolist():
                rows[row] = info["final_obs"][row]
            return *rest, terminated, truncated, {"final_obs": rows}

    torch.testing.assert_close(*(samples_of(partial(kind, AutoresetMode.SAME_STEP), "ppo") for kind in (ByRow, Walks)))


def test_attributes_that_are_views_are_not_saved_as_copies():
    for env, name in ((Walks(), "obs"), (CartPoleVectorEnv(4), "state")):
        env.reset(seed=0)
        assert snapshots.take(env)
        env.view = getattr(env, name)[:, 1]
        assert snapshots.take(env) is None


def test_a_value_that_is_not_finite_is_located():
    class Spoilt(Walks):
        steps = 0

        def step(self, actions):
            obs, reward, *rest = super().step(actions)
            self.steps += 1
            reward[2] /= self.steps != 3
            return obs, reward, *rest

    with pytest.raises(ForwardModelError, match=r"environment 2 of .*step 3: the reward is not finite"):
        run(Spoilt, "ppo")


@pytest.mark.parametrize("log_steps", [2, 10**6])
@pytest.mark.parametrize("make", [Walks, partial(CartPoleVectorEnv, 4)])
def test_a_vector_resumes_exactly_however_long_it_has_run(make, log_steps, monkeypatch, capsys):
    monkeypatch.setattr(action_log, "MAX_STEPS", log_steps)
    whole = run(make, "ppo", total_steps=192)
    stop = {"onUpdate": lambda state: state.step == 3 and signal.raise_signal(signal.SIGINT)}
    with pytest.raises(Interrupted):
        run(make, "ppo", stop, total_steps=192, out="cut")
    resumed = run(make, "ppo", total_steps=192, out="cut", resume=True)
    assert same_weights(resumed.agent.bundle, whole.agent.bundle)
    assert resumed.errs == whole.errs
    assert "restart" not in capsys.readouterr().out


class Rescaled(CartPoleVectorEnv):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.single_observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)


def longer():
    env = gym.make("CartPole-v1")
    env.unwrapped.length = 2.0
    return env


gym.register("RescaledPole-v0", CartPoleEnv, vector_entry_point=Rescaled, max_episode_steps=9)


@pytest.mark.parametrize(
    ("flags", "used"),
    [
        ("", True),
        ("--no-vector_env", False),
        ("--num_forward_models 4", False),
        ("--env RescaledPole-v0", False),
        (f"--env {__name__}:longer", False),
    ],
)
def test_the_command_takes_an_environments_own_vector_where_it_can_stand_in(flags, used, monkeypatch):
    from framework.cli import main

    steps, step = [], CartPoleVectorEnv.step
    monkeypatch.setattr(CartPoleVectorEnv, "step", lambda env, a: steps.append(env.max_episode_steps) or step(env, a))
    common = "train --env CartPole-v1 --total_steps 64 --rollout_length 4 --episodes 1 --max_episode_steps 7"
    assert main(f"{common} {flags}".split()) == 0
    assert set(steps) == ({7} if used else set())


def kept(envs):
    envs.append(gym.make("CartPole-v1"))
    return envs[-1]


def kept_inside(envs):
    env = gym.make("CartPole-v1")
    envs.append(env.unwrapped)
    return env


def varied(calls):
    calls.append(None)
    return gym.make("CartPole-v1", sutton_barto_reward=len(calls) == 5)


@pytest.mark.parametrize(
    ("make", "used"),
    [
        (lambda _: gym.make("CartPole-v1"), True),
        (lambda _: longer(), False),
        (lambda _: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5), False),
        (kept, False),
        (kept_inside, False),
        (varied, False),
    ],
)
def test_a_vector_stands_in_for_a_scripts_environments_only_if_nothing_is_lost(make, used, monkeypatch):
    steps, step, notes, calls = [], CartPoleVectorEnv.step, [], []
    monkeypatch.setattr(CartPoleVectorEnv, "step", lambda env, a: steps.append(1) or step(env, a))
    opt = rl.parse_options([], env="CartPole-v1", num_envs=8, rollout_length=4, total_steps=32, episodes=1)
    table = {"forward_model_generator": lambda _, partition: calls.append(partition) or make(notes)}
    rl.run_rl(rl.make_agent(opt.env, opt), table)
    assert (bool(steps), calls.count("train")) == (used, 8)
