"""Each field of Minari's format means here what it means there."""

import json

import gymnasium as gym
import minari
import numpy as np
import pytest

import framework as rl
from forward_models import ForwardModelError
from forward_models.data import minari_sets
from forward_models.data.episodes import Episode, FMEpisodes
from tests.helpers import as_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


def record(env, eval_env=None, action=1):
    episode = Episode(np.zeros(4, int), np.full(3, action), np.ones(3), False)
    minari_sets.write("lake-v0", minari_sets.Recorded([episode], env.observation_space, env.action_space, env.spec))
    if eval_env:
        path = minari.storage.get_dataset_path("lake-v0") / "data/metadata.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"eval_env_spec": eval_env.spec.to_json()}))


def train(**options):
    sizes = {"total_steps": 8, "epoch_size": 8, "batchsize": 4, "episodes": 2, "device": "cpu", "out": "run"}
    return rl.train(rl.parse_options([], minari=["lake-v0"], optim="q_learning", **sizes | options)).opt


def test_the_evaluation_environment_is_the_one_that_is_tested_in(capsys):
    record(gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=1))
    assert train().env_kwargs["is_slippery"] is False
    assert as_json(capsys, "evaluate", "run")["length"] == 1


@pytest.mark.parametrize("name", ["FrozenLake-v1", "gymnasium.envs:FrozenLake-v1"])
def test_naming_the_same_environment_keeps_its_arguments_and_time_limit(name):
    record(gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7))
    opt = train(env=name, env_kwargs={"success_rate": 0.5})
    assert (opt.env_kwargs["is_slippery"], opt.env_kwargs["success_rate"], opt.max_episode_steps) == (False, 0.5, 7)


def test_wrappers_that_the_environment_lacks_are_named():
    record(gym.wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 0.5))
    with pytest.warns(UserWarning, match="lacks the data's wrappers ClipReward"):
        train(env="FrozenLake-v1")


def test_an_action_outside_its_space_is_refused():
    record(gym.make("FrozenLake-v1"), action=4)
    with pytest.raises(ForwardModelError, match="actions outside"):
        train()


def test_no_return_reaches_past_a_termination_within_an_episode():
    episode = Episode(np.arange(4), np.zeros(3), np.array([1.0, 2, 4]), False, earlier_terminations=[0])
    model = FMEpisodes([episode], return_steps=3, gamma=1)
    sample = model.read(model.plan(0, 0, len(model)))
    rows = zip(*(sample[key].tolist() for key in ("s", "r", "terminated")), strict=True)
    assert sorted(rows) == [(0, 1, True), (1, 6, False), (2, 4, False)]
