"""Environments that are valid but unusual must give the right samples and results."""

import shutil
import signal
from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import framework as rl
from bundles.scaling import moments
from forward_models import ForwardModelError
from framework.io import checkpoints
from tests.helpers import as_json
from tests.toy_envs import Bits, Counting, Match, assert_resumes_exactly, run, samples_of, tiny


class SilentBits(Bits):
    compute_terminated = None

    def __init__(self, ends):
        super().__init__(2)
        self.ends = ends

    def step(self, action):
        self.bits[action] ^= 1
        self.steps += 1
        r = self.compute_reward(self.bits, self.goal, {})
        return self.look(), r, self.ends and r == 0, self.steps == 4, {}


@pytest.mark.parametrize("ends", [True, False])
def test_hindsight_learns_whether_a_goal_ends_the_episode(ends):
    for sample in samples_of(partial(SilentBits, ends), "q_learning", her=True, warmup=48):
        assert torch.equal(sample["terminated"], (sample["r"] == 0) & ends)


@pytest.mark.parametrize("mark", [3e38, -9999, 1e9])
def test_one_wild_reading_stays_out_of_the_statistics(mark):
    readings = 1000 + torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    variance, mean = moments(readings.index_put((torch.tensor(7), torch.tensor(0)), torch.tensor(float(mark))))[1][0]
    assert (variance.tolist(), mean.tolist()) == (pytest.approx([1, 1], abs=0.3), pytest.approx([1000] * 2, abs=0.3))


def test_a_mark_that_many_environments_give_at_once_stays_out_too():
    readings = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))
    readings[5] = -9999
    assert moments(readings.flatten())[1][0][0] < 2


def test_hindsight_takes_a_goal_that_was_never_reached_to_end_the_episode():
    class Hard(Bits):
        compute_terminated = None

        def step(self, action):
            self.bits[action] ^= 1
            self.steps += 1
            return self.look(), -1.0, False, self.steps == 4, {}

    for sample in samples_of(partial(Hard, 30), "q_learning", her=True):
        assert torch.equal(sample["terminated"], sample["r"] == 0)


def test_a_rare_large_event_is_no_wild_reading():
    assert moments(torch.tensor([0.0] * 199 + [10_000]))[1][0][1] == 50


class Changed(gym.Wrapper):
    def __init__(self, reading=None, reward=None):
        super().__init__(Match("discrete"))
        self.reading, self.changed_reward, self.count = reading, reward or (lambda r: r), 0

    def step(self, action):
        obs, r, *rest = self.env.step(action)
        self.count += 1
        if self.reading and self.count == 21:
            obs[:] = self.reading
        return obs, self.changed_reward(r), *rest


@pytest.mark.parametrize("rule", ["ppo", "q_learning"])
def test_a_run_outlives_a_huge_reading(rule):
    state = run(partial(Changed, 3e38), rule)
    assert all(each.isfinite().all() for each in state.agent.bundle.state_dict().values())
    assert state.agent.bundle.scaling[state.agent.bundle.trainable[0]].mean0.abs().max() < 9


def test_a_reward_may_have_a_gradient_but_not_be_huge():
    with_gradient = run(partial(Changed, reward=lambda r: torch.tensor(r, requires_grad=True)), "ppo")
    assert with_gradient.errs == run(Changed, "ppo").errs
    with pytest.raises(ForwardModelError, match="reward is 3e\\+38"):
        run(partial(Changed, reward=lambda r: 3e38), "ppo")


class Endless(gym.Env):
    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), 1.0, False, self.steps == 10, {}


@pytest.mark.parametrize("rule", ["ppo", "q_learning"])
def test_the_default_discount_fits_a_time_limit_that_ends_every_episode(rule, capsys):
    assert run(Endless, rule).opt.gamma == 0.9
    assert "after 10 steps, so --gamma is 0.9" in capsys.readouterr().out
    assert run(Endless, rule, gamma=0.99).opt.gamma == 0.99
    assert run(lambda: Match("discrete"), rule).opt.gamma >= 0.99
    assert_resumes_exactly(Endless, rule)


def test_a_declared_limit_settles_the_discount_before_the_run():
    opt = tiny("sac")
    for limit, gamma in ((20, 0.95), (200, 0.99)):
        rl.make_agent(gym.make("Pendulum-v1", max_episode_steps=limit), opt)
        assert opt.gamma == gamma
    assert rl.train(tiny("ppo", env="Pendulum-v1", max_episode_steps=5, out="short")).opt.gamma == 0.8
    assert rl.train(rl.parse_options([], config="short", max_episode_steps=200)).opt.gamma == 0.99


def test_actors_tell_the_learner_of_a_time_limit():
    assert run(Endless, "impala", total_steps=400).opt.gamma == 0.9


def test_a_run_that_has_fitted_its_discount_repeats_from_its_folder():
    first = run(Endless, "ppo", out="first")
    opt = rl.parse_options(["--config", "first"])
    again = rl.run_rl(rl.make_agent(Endless(), opt), {"forward_model_generator": lambda *_: Endless()})
    assert again.errs == first.errs


def test_a_same_step_vector_keeps_the_last_observation_of_a_reused_buffer():
    for sample in samples_of(partial(SyncVectorEnv, [Counting] * 3, autoreset_mode=AutoresetMode.SAME_STEP), "ppo"):
        assert torch.equal(sample["s_next"], sample["s"] + torch.tensor([1, 0]))
    with pytest.raises(ForwardModelError, match="overwrites the last observation"):
        run(partial(AsyncVectorEnv, [Counting], autoreset_mode=AutoresetMode.SAME_STEP), "ppo")


def test_an_exported_policy_keeps_to_its_mask(capsys):
    run(Counting, "ppo", out="run")
    assert as_json(capsys, "export", "run", "--onnx", "masked.onnx")["inputs"] == ["s", "mask"]
    session = onnxruntime.InferenceSession("masked.onnx")
    (actions,) = session.run(["action"], {"s": np.zeros((5, 2), np.float32), "mask": np.eye(5, dtype=bool)})
    assert actions.tolist() == [-2, -1, 0, 1, 2]


def test_asynchronous_learners_resume_with_their_replay_buffers():
    def written(folder="run", workers=(1, 2)):
        saved = checkpoints.load(f"{folder}/last.safetensors", "training")["training"]["stream"]["experience"]
        return [int(saved[worker]["stream"]["memory"]["written"].sum()) for worker in workers]

    options = {"asynchronous": True, "out": "run", "resume": True, "total_steps": 2000, "epoch_size": 2000}
    with pytest.raises(KeyboardInterrupt):
        run(Endless, "q_learning", {"onUpdate": lambda s: s.samples > 1500 and signal.raise_signal(2)}, **options)
    before = written()
    assert sum(before) > 1500
    with pytest.raises(rl.UsageError, match="cannot be divided among 3"):
        run(Endless, "q_learning", num_workers=3, **options)
    shutil.copytree("run", "fewer")
    run(Endless, "q_learning", num_workers=1, **options | {"out": "fewer"})
    assert sum(written("fewer", [1])) > 2000
    run(Endless, "q_learning", **options)
    assert sum(written()) > 2000
    assert all(map(np.greater_equal, written(), before))


def test_the_processes_of_environments_are_seeded():
    class Global(Endless):
        def step(self, action):
            return np.float32([np.random.random()]), 1.0, True, False, {}

    first, second = (samples_of(Global, "ppo", nprocess=1, total_steps=16)[0]["s_next"] for _ in range(2))
    assert torch.equal(first, second)
