import numpy as np
import pytest
from gymnasium import spaces

import framework as rl
from tests.helpers import ROOT, python, same_weights
from tests.toy_envs import BOX_RULES, DISCRETE_RULES, REPLAY_RULES, Match, Noise, run

CASES = [
    *((rule, "discrete", {}) for rule in DISCRETE_RULES),
    *((rule, "box", {}) for rule in BOX_RULES),
    ("q_learning", "multi", {}),
    ("ppo", "multi", {}),
    ("actor_critic", "discrete", {"shared_model": True}),
    ("cacla", "box", {"reward_mode": "average", "tau": 0.1}),
]


@pytest.mark.parametrize(("rule", "kind", "more"), CASES)
def test_every_rule_learns_a_toy_task(rule, kind, more):
    options = {"total_steps": 3000, "epoch_size": 1000, "num_forward_models": 8, "alpha": 0.01, "episodes": 8}
    if rule in REPLAY_RULES:
        options |= {"batchsize": 32, "warmup": 200}
    elif kind == "box" and rule != "ppo":  # under wide, clipped noise, the best mean lies beyond the bounds
        options |= {"T": 0.2, "alpha": 0.003, "total_steps": 9000}
    state = run(lambda: Match(kind), rule, normalize_obs=True, **options, **more)
    assert state.best > 1.6  # of 2; an action that ignores the observation gets 1 at most
    loaded = rl.load_agent(state.out)
    np.testing.assert_allclose(loaded.predict([[-1, 7], [1, 7]]), Match(kind).answers, atol=0.9)
    assert Match(kind).action_space.contains(loaded.sample([1, 7]))


@pytest.mark.parametrize("rule", ["q_learning", "ppo"])
@pytest.mark.parametrize(
    ("space", "convolutions"),
    [
        (spaces.Discrete(4, start=3), 0),
        (spaces.Box(0, 255, (40, 36, 3), np.uint8), 3),
        (spaces.Box(0, 1, (4, 10, 10), bool), 1),
        (
            spaces.Dict(
                z=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), spaces.Box(0, 1, (), np.float64)]),
                a=spaces.Dict(frames=spaces.Box(0, 255, (2, 9, 9, 3), np.uint8), grid=spaces.Box(-1, 1, (2, 3))),
            ),
            1,
        ),
    ],
)
def test_default_networks_for_every_kind_of_observation(rule, space, convolutions):
    state = run(lambda: Noise(space), rule, normalize_obs=True)
    loaded, obs = rl.load_agent(state.out / "last.safetensors"), space.sample()
    assert same_weights(loaded.bundle, state.agent.bundle)
    assert (loaded.predict(obs), loaded.value(obs)) == (state.agent.predict(obs), state.agent.value(obs))
    assert str(loaded.bundle.models[loaded.opt.actor]).count("Conv2d") == convolutions


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
def test_the_default_recipes_reach_their_goals(task):
    done = python(ROOT / "benchmarks/control.py", "--only", task, "--seeds", 1)
    assert done.returncode == 0, done.stdout + done.stderr
