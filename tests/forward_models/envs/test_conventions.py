"""Environments as people write them."""

import signal
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from torch import nn

import framework as rl
from forward_models import ForwardModelError
from forward_models.envs import action_log
from tests.helpers import Signs, lines, run_signs, same_weights
from tests.toy_envs import Noise, run, samples_of, tiny

PLACES = {
    "pool": lambda make: make,
    **{
        mode.name: lambda make, mode=mode: partial(SyncVectorEnv, [make] * 2, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    "async": lambda make: partial(AsyncVectorEnv, [make] * 2, context="fork"),
}
everywhere = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def resumed(make, rule, step=4, **options):
    stop = {"onUpdate": lambda state: state.step == step and signal.raise_signal(signal.SIGTERM)}
    with pytest.raises(KeyboardInterrupt):
        run(make, rule, stop, out="cut", **options)
    return run(make, rule, out="cut", resume=True, **options)


class OneLegal(gym.Env):
    observation_space, action_space = spaces.Dict(legal=spaces.Discrete(3)), spaces.Discrete(3)

    def look(self):
        self.legal = self.np_random.integers(3)
        return {"legal": self.legal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        assert action == self.legal
        return self.look(), 0.0, self.np_random.random() < 0.2, self.np_random.random() < 0.2, {}


class ByMethod(OneLegal):
    def action_masks(self):
        return [action == self.legal for action in range(3)]


class ByList(OneLegal):
    def get_actions(self):
        return [self.legal]


class InObservation(OneLegal):
    observation_space = spaces.Dict(legal=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def look(self):
        return super().look() | {"action_mask": np.int8(np.arange(3) == self.legal)}


@everywhere
@pytest.mark.parametrize("kind", [ByMethod, ByList, InObservation])
def test_each_way_to_give_a_mask_holds(kind, place):
    for sample in samples_of(place(lambda: wrappers.TimeLimit(kind(), 9)), "q_learning"):
        assert torch.equal(sample["mask"], sample["s"]["legal"][:, None] == torch.arange(3))


class Threshold(gym.Env):
    """One step, which pays for saying whether the reading is in the upper quarter."""

    action_space = spaces.Discrete(2)

    def __init__(self, dtype=np.float32, low=0):
        self.observation_space = spaces.Box(low, 2000, (1,), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.integers(0, 2000, 1).astype(self.observation_space.dtype)
        return self.reading, {}

    def step(self, action):
        return self.reading, float(action == (self.reading[0] > 1500)), True, False, {}


LEARN = {"total_steps": 3072, "epoch_size": 3072, "rollout_length": 128, "episodes": 50, "alpha": 0.01}


@pytest.mark.parametrize("dtype", [np.float16, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.float64])
def test_readings_of_any_dtype_are_normalized(dtype):
    agent = rl.load_agent(run(partial(Threshold, dtype), "ppo", **LEARN, batchsize=128).out)
    assert agent.bundle.scaling["policy"].variance0.item() == pytest.approx(2000**2 / 12, rel=0.1)
    assert agent.predict([[1200], [1800]]).tolist() == [0, 1]


def test_a_users_model_gets_its_integers_as_they_are():
    models = {
        name: nn.Sequential(nn.Embedding(2000, n), nn.Flatten(n - 1)) for name, n in (("policy", 2), ("value", 1))
    }
    agent = rl.make_agent(Threshold(np.int64), tiny("ppo"), bundle=rl.Bundle(models))
    assert rl.run_rl(agent, {"forward_model_generator": lambda *_: Threshold(np.int64)}).step == 6


def test_integers_that_a_run_has_learned_from_unscaled_stay_so():
    scaling = rl.make_agent(Threshold(np.int32), tiny("ppo")).bundle.scaling["policy"]
    scaling.load_state_dict({"count": torch.tensor(9)})
    scaling.observe(s := torch.tensor([[1], [5]]))
    assert scaling(s) is s


def normalized():
    env = wrappers.NormalizeObservation(Threshold())
    return wrappers.NormalizeReward(wrappers.TransformObservation(env, lambda s: s.clip(-10, 10), None))


def normalized_vector():
    return wrappers.vector.NormalizeObservation(SyncVectorEnv([Threshold] * 2))


@pytest.mark.parametrize(
    ("make", "more"),
    [
        (normalized, {}),
        (normalized, {"asynchronous": True}),
        (PLACES["async"](normalized), {}),
        (normalized_vector, {}),
    ],
)
@pytest.mark.long
def test_the_statistics_of_a_wrapper_reach_tests_and_checkpoints(make, more):
    state = run(make, "ppo", **LEARN, **more, normalize_obs=False)
    assert 0.9 < state.test_errs["return"] <= 1 + 1e-6  # in the task's own units
    again = rl.parse_options([], skip_training=True, out=state.out)
    alone = rl.run_rl(rl.make_agent(make(), again), {"forward_model_generator": lambda *_: make()})
    assert 0.9 < alone.test_errs["return"] <= 1 + 1e-6
    env = rl.load_agent(state.out).prepare_env(normalized())
    assert env.reset(seed=0)[0] == pytest.approx((env.unwrapped.reading - 1000) / 577, abs=0.15)


@pytest.mark.parametrize("rule", ["ppo", "policy_gradient"])
def test_a_run_under_normalizing_wrappers_resumes_exactly(rule, monkeypatch):
    monkeypatch.setattr(action_log, "RESEED_STEPS", 10)
    assert same_weights(run(normalized, rule).agent.bundle, resumed(normalized, rule).agent.bundle)


@pytest.mark.skipif("dtype" not in spaces.Discrete.__init__.__code__.co_varnames, reason="an older Gymnasium")
def test_a_narrow_discrete_keeps_its_dtype_and_does_not_overflow():
    space = spaces.Discrete(100, start=28, dtype=np.int8)

    class Top(Noise):
        action_space = space

        def reset(self, *, seed=None, options=None):
            return np.int8(127), {"action_mask": np.arange(100) == 99}

        def step(self, action):
            return np.int8(127), float(action), True, False, {}

    state = run(partial(Top, space), "q_learning")
    agent = rl.load_agent(state.out)
    action = agent.predict(127, mask=np.arange(100) == 99)
    assert (state.test_errs["return"], action, action.dtype, agent.actor.action_space) == (127, 127, np.int8, space)


class Buttons(gym.Env):
    observation_space, action_space, best = spaces.Box(0, 1, (1,)), spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]]

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def action_masks(self):
        return [1, 1, 1, 1, 1, 0, 1, 1]  # off and on for each: the third stays off

    def step(self, action):
        assert (self.action_space.contains(action), action[1, 0]) == (True, 0)
        return np.ones(1, np.float32), float((action == self.best).sum()), True, False, {}


@pytest.mark.parametrize("rule", ["ppo", "q_learning"])
def test_multi_binary_actions(rule):
    agent = rl.load_agent(run(Buttons, rule, total_steps=1200, epoch_size=1200, alpha=0.02).out)
    assert agent.predict([1], mask=Buttons().action_masks()).tolist() == Buttons.best


class Lucky(Threshold):
    def step(self, action):
        info = {"is_success": True, "seconds": 7.0} if self.reading[0] > 1500 else {}
        return self.reading, 100.0 * bool(info), True, False, info


@everywhere
def test_a_missing_flag_counts_as_0_and_a_missing_quantity_not_at_all(place):
    with pytest.warns(UserWarning, match="no evaluation episode gave 'typo'"):
        errs = run(place(Lucky), "ppo", episodes=40, info_keys=["is_success", "seconds", "typo"]).test_errs
    assert 0 < errs["return"] < 100
    assert errs == pytest.approx({**errs, "is_success": errs["return"] / 100, "seconds": 7, "typo": 0})
    assert len(errs) == 5


def clipped():
    return wrappers.ClipReward(wrappers.RecordEpisodeStatistics(Lucky()), -1, 1)


def clipped_vector():
    return wrappers.vector.ClipReward(wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv([Lucky] * 2)), -1, 1)


@pytest.mark.parametrize("make", [*(place(clipped) for place in PLACES.values()), clipped_vector])
def test_the_true_score_under_a_reward_wrapper(make):
    errs = run(make, "ppo", episodes=20, info_keys=["episode.r"], loss="episode.r").test_errs
    assert errs["episode.r"] == pytest.approx(100 * errs["return"]) != 0
    with pytest.raises(ForwardModelError, match=r"give --info_keys episode\.r"):
        run(make, "ppo", info_keys=["episode"])


OLD = {
    "reset": lambda self, seed=None, options=None: np.zeros(self.size, np.float32),
    "step": lambda self, action: (np.zeros(self.size, np.float32), 0.0, True, {}),
}


@pytest.mark.parametrize(
    "wrap", [lambda make: make, lambda make: lambda: wrappers.TimeLimit(make(), 5), PLACES["NEXT_STEP"]]
)
@pytest.mark.parametrize("methods", [{"reset": OLD["reset"]}, {"step": OLD["step"]}, {"reset": lambda self: 0}])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_old_gym_interface_is_refused_by_name(size, methods, wrap):
    make = partial(type("Old", (Noise,), {"size": size, **methods}), spaces.Box(0, 1, (size,)))
    with pytest.raises(ForwardModelError, match="does not follow Gymnasium's interface"):
        run(wrap(make), "ppo")


class Console(Threshold):
    """Like ALE, it has a generator of its own, which only a seeded reset sets."""

    seeded = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            Console.seeded, self.own = Console.seeded + 1, np.random.default_rng(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return self.reading, self.own.random(), self.own.random() < 0.3, False, {}


class Careless(Console):
    def reset(self, *, seed=None, options=None):
        self.own = np.random.default_rng(seed)
        return Threshold.reset(self, seed=seed)


@pytest.mark.parametrize("rule", ["ppo", "q_learning", "policy_gradient"])
@pytest.mark.parametrize(("kind", "steps"), [(Console, 10_000), (Console, 9), (Careless, 10_000)])
def test_resets_are_seldom_seeded_and_a_run_still_resumes_exactly(rule, kind, steps, monkeypatch):
    monkeypatch.setattr(action_log, "RESEED_STEPS", steps)
    monkeypatch.setattr(Console, "seeded", 0)
    seeded = []
    whole = run(kind, rule, {"onUpdate": lambda state: seeded.append(Console.seeded)}, epoch_size=96)
    assert steps == 9 or seeded[-1] <= 2  # once in each environment
    again = resumed(kind, rule, step=3, epoch_size=96)
    assert same_weights(whole.agent.bundle, again.agent.bundle)
    assert lines(whole.out)[0]["train"] == lines("cut")[0]["train"]


def test_unseeded_resets_give_an_ordinary_environment_the_episodes_of_seeded_ones(monkeypatch):
    make = partial(gym.make, "CartPole-v1", max_episode_steps=5)
    usual = run(make, "ppo").agent.bundle
    monkeypatch.setattr(action_log, "RESEED_STEPS", 0)
    assert same_weights(run(make, "ppo").agent.bundle, usual)


@pytest.mark.parametrize("more", [{}, {"nthread": 2}, {"nprocess": 1}, {"asynchronous": True}])
def test_an_environment_that_exits_fails_the_run(more):
    with pytest.raises(ForwardModelError, match=r"called sys\.exit\(0\)"):
        run(type("Quits", (Threshold,), {"step": lambda *_: sys.exit(0)}), "ppo", **more)


@pytest.mark.parametrize("threads", [0, 2])
def test_so_do_records(threads):
    with pytest.raises(ForwardModelError, match=r"called sys\.exit\(\)"):
        run_signs(make=type("Quits", (Signs,), {"forward": lambda *_: sys.exit()}), nthread=threads)
