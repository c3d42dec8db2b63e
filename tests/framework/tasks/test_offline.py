from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch

import framework as rl
from forward_models.data import minari_sets
from forward_models.data.episodes import Episode, FMEpisodes
from framework.cli import main
from tests.helpers import as_json, same_weights
from tests.toy_envs import Match

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")
SMALL = ["--total_steps", 64, "--epoch_size", 32, "--num_forward_models", 2, "--rollout_length", 16]


def record(kind, skilled, name="toy/data-v0"):
    env, episodes = Match(kind), []
    env.action_space.seed(0)
    for seed in range(200):
        s, a, r = [env.reset(seed=seed)[0]], [], []
        for _ in range(2):
            a.append(np.array(env.answers[env.side], env.action_space.dtype) if skilled else env.action_space.sample())
            obs, reward, *_ = env.step(a[-1])
            s, r = [*s, obs], [*r, reward]
        episodes.append(Episode(np.array(s), np.array(a), np.array(r), True))
    minari_sets.write(
        name, minari_sets.Recorded(episodes[: 30 if skilled else None], env.observation_space, env.action_space, None)
    )
    return {"minari": [name], "env": "tests.toy_envs:Match", "env_kwargs": {"kind": kind}, "hidden_sizes": (32,)}


def train(*tables, updates=300, **options):
    sizes = {"batchsize": 32, "epoch_size": 32 * updates, "maxepoch": 1, "alpha": 0.01, "device": "cpu"}
    return rl.train(rl.parse_options([], **sizes | options), *tables)


def test_transitions_by_hand():
    ended = Episode(np.array([0, 1, 2, 3]), np.array([7, 8, 9]), np.array([1.0, 2, 4]), True)
    cut = Episode(np.array([10, 11]), np.array([6]), np.array([8.0]), False)
    model = FMEpisodes([ended, cut], return_steps=2, gamma=0.5)
    sample = model.read(model.plan(0, 0, len(model)))
    keys = ("s", "a", "r", "s_next", "steps", "terminated", "truncated")
    assert sorted(zip(*(sample[key].tolist() for key in keys), strict=True)) == [
        (0, 7, 1 + 2 / 2, 2, 2, False, False),
        (1, 8, 2 + 4 / 2, 3, 2, True, False),
        (2, 9, 4, 3, 1, True, False),
        (10, 6, 8, 11, 1, False, True),
    ]


def test_minari_loads_what_evaluate_records_and_it_trains_a_clone(capsys):
    as_json(capsys, "train", "--env", "CartPole-v1", "--out", "run", *SMALL)
    result = as_json(capsys, "evaluate", "run", "--episodes", 3, "--record", "cart/mine-v0")
    dataset = minari.load_dataset("cart/mine-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (3, round(3 * result["length"]))
    for episode in dataset:
        env = dataset.recover_environment()
        env.reset()
        env.unwrapped.state = episode.observations[0]
        steps = [env.step(int(action)) for action in episode.actions]
        np.testing.assert_allclose([step[0] for step in steps], episode.observations[1:], atol=1e-3)
        assert episode.terminations.tolist() == [step[2] for step in steps]
    assert main(["evaluate", "run", "--record", "cart/mine-v0"]) == 2
    assert "exists" in capsys.readouterr().err
    clone = as_json(capsys, "train", "--minari", "cart/mine-v0", "--sampling", "replay", "--total_steps", 512)
    assert (
        as_json(capsys, "evaluate", clone["checkpoint"])["returns"]
        == rl.evaluate(clone["checkpoint"], "CartPole-v1", episodes=10).returns.tolist()
    )


def test_masks_are_recorded_and_replayed(capsys):
    toy, seen = ["--env", "tests.toy_envs:Counting"], []
    as_json(capsys, "train", *toy, "--out", "run", *SMALL)
    as_json(capsys, "evaluate", "run", *toy, "--record", "masked-v0")
    train(
        {"onUpdate": lambda state: seen.append(state.sample)}, minari=["masked-v0"], env=toy[1], optim="dqn", updates=1
    )
    assert torch.equal(seen[0]["mask"].int().argmax(1) - 2, seen[0]["a"])


@pytest.mark.parametrize(
    ("kind", "rule"), [("discrete", "ppo"), ("multi", "ppo"), ("box", "td3"), ("box", "sac"), ("box", "ppo")]
)
def test_a_clone_plays_like_its_teacher_and_goes_online(kind, rule, capsys):
    data = record(kind, skilled=True)
    clone = train(**data, clone_for=rule)
    assert clone.test_errs["return"] > 1.8
    policies, s = {}, torch.ones(1, 2)
    note = {"onUpdate": lambda state: policies.update({state.samples: state.agent.bundle.output("policy", s)})}
    sizes = {"rollout_length": 8} if rule == "ppo" else {"warmup": 0, "batchsize": 8, "opt_interval": 8}
    online = {"env": data["env"], "env_kwargs": data["env_kwargs"], "num_forward_models": 2, "total_steps": 96, **sizes}
    rl.train(rl.parse_options([], optim=rule, init_from=clone.out, critic_warmup=48, device="cpu", **online), note)
    assert f"copied from {clone.out}: policy; fresh: " in capsys.readouterr().out
    start = clone.agent.bundle.output("policy", s)
    assert (torch.equal(policies[48], start), torch.equal(policies[96], start)) == (True, False)


@pytest.mark.parametrize(("kind", "rule"), [("discrete", "double_dqn"), ("box", "td3"), ("box", "sac")])
def test_off_policy_rules_learn_from_random_play(kind, rule):
    more = {"td3": {"bc_weight": 0.01}, "sac": {"temperature": 0.01}}.get(rule, {})
    assert train(**record(kind, skilled=False), optim=rule, gamma=0.1, **more).test_errs["return"] > 1.4


def test_a_large_bc_weight_keeps_td3_at_the_recorded_actions():
    agent = train(**record("box", skilled=False), optim="td3", bc_weight=100).agent
    assert agent.predict([1, 7]) == pytest.approx([6, -0.5], abs=0.6)  # their mean; the best is [8, -0.75]


def test_without_an_environment_some_episodes_are_held_out_and_a_run_resumes_exactly():
    options = {"minari": record("discrete", skilled=True)["minari"], "updates": 10, "maxepoch": 3, "resume": True}
    with pytest.raises(ZeroDivisionError):
        train({"onUpdate": lambda state: 1 / (state.step - 15)}, out="cut", **options)
    resumed, whole = train(out="cut", **options), train(out="whole", **options)
    assert same_weights(resumed.agent.bundle, whole.agent.bundle)
    assert whole.test_errs["accuracy"] == 100


def test_mistakes_are_named(capsys):
    record("box", skilled=True)
    env = gym.make("CartPole-v1")
    broken = Episode(np.full((2, 4), np.nan, np.float32), np.array([0]), np.array([1.0]), True)
    minari_sets.write("nan-v0", minari_sets.Recorded([broken], env.observation_space, env.action_space, env.spec))
    wide = broken._replace(s=np.zeros((2, 4)), a=np.float32([[20]]))
    for name in ("wide-v0", "bare-v0"):
        minari_sets.write(
            name, minari_sets.Recorded([wide] * 2, env.observation_space, gym.spaces.Box(-np.inf, np.inf), None)
        )
    metadata = Path("minari/bare-v0/data/metadata.json")
    metadata.write_text(metadata.read_text().replace('"action_space"', '"other"'))
    for flags, cause in [
        ("--minari wide-v0", "needs actions with finite bounds"),
        ("--minari wide-v0 --optim iql", "needs actions with finite bounds"),
        ("--minari bare-v0", "lacks the spaces"),
        ("--minari toy/typo-v0", "found: "),
        ("--minari nan-v0", "observations of episode 0 are not all finite"),
        ("--minari toy/data-v0 nan-v0", "differ in their spaces"),
        ("--minari toy/data-v0 --optim ppo", "works with --optim ddpg"),
        ("--minari toy/data-v0 --env CartPole-v1", "the agent was made for"),
        ("--minari toy/data-v0 --optim td3 --warmup 5", "ignores --warmup"),
    ]:
        assert main(["train", *flags.split()]) == 2
        assert cause in capsys.readouterr().err
