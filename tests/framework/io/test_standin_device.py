"""Every kind of job on an accelerator that computes on the host, against the CPU."""

import json
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from forward_models.data import minari_sets
from forward_models.data.episodes import Episode
from tests.helpers import ROOT, python

pytestmark = pytest.mark.long
SCRIPT = ROOT / "tests/framework/io/device_script.py"
REPEATABLE = "loader go self_play alphazero clone td3_bc iql double_q_learning policy_gradient actor_critic"
REPEATABLE += " three hidden ppo recurrent ddpg sac cacla"
# The most waits for the device, and uploads to it, from one update to the next. Each key of a batch is an upload.
TRAFFIC = {
    "go": (0, 14),
    "chess": (0, 9),
    "katago": (4, 15),  # a teacher's answers are kept on the host
    "clone": (0, 7),
    "td3_bc": (0, 7),
    "iql": (0, 7),
    "alphazero": (0, 4),
    "three": (0, 5),
    # The rest act several times between two updates, and an environment on the host must wait for its action.
    "hidden": (5, 12),
    "self_play": (94, 55),
    "double_q_learning": (11, 22),
    "policy_gradient": (5, 14),
    "actor_critic": (8, 10),
    "ppo": (8, 16),
    "recurrent": (16, 19),
    "ddpg": (14, 17),
    "sac": (14, 16),
    "cacla": (12, 18),
}


@pytest.fixture(scope="module")
def results(games_dir, tmp_path_factory):
    @cache
    def run(ranks):
        folder, env, random = tmp_path_factory.mktemp("device"), gym.make("Pendulum-v1"), np.random.default_rng(0)
        episode = Episode(random.random((9, 3), np.float32), random.random((8, 1), np.float32), random.random(8), False)
        minari_sets.write("data-v0", minari_sets.Recorded([episode], env.observation_space, env.action_space, env.spec))
        return folder, python(SCRIPT, games_dir, ranks, cwd=folder, timeout=900)

    def of(ranks):
        folder, done = run(ranks)
        assert done.returncode == 0, done.stderr
        return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(ranks)]

    return of


def on_device(found, name):
    result = found["standin"][name]
    assert isinstance(result, dict), result
    return result


@pytest.mark.parametrize("name", REPEATABLE.split())
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_job_trains_resumes_evaluates_and_predicts_as_on_the_cpu(results, ranks, name):
    for found in results(ranks):
        ours, cpu = on_device(found, name), found["cpu"][name]
        np.testing.assert_allclose(ours["weights"], cpu["weights"], atol=1e-4)
        np.testing.assert_allclose(ours["action"], cpu["action"], atol=1e-4)
        assert ours["test"] == pytest.approx(cpu["test"], abs=1e-3)


@pytest.mark.parametrize("name", ["impala", "a3c"])
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_asynchronous_job_ends_with_one_agent(results, ranks, name):
    first, *others = (on_device(found, name) for found in results(ranks))
    assert np.isfinite(first["weights"]).all()
    assert others == [first] * (ranks - 1)


@pytest.mark.parametrize("name", TRAFFIC)
def test_an_update_stays_within_its_waits_and_uploads(results, name):
    waits, uploads = results(1)[0]["traffic"][name]
    assert waits <= TRAFFIC[name][0] and 0 < uploads <= TRAFFIC[name][1]


def test_a_tensor_that_is_left_on_the_cpu_is_caught(results):
    assert "got tensors on both standin and the CPU" in results(1)[0]["planted"]


def test_mixed_dtypes_the_devices_generator_and_auto(results):
    (found,) = results(1)
    assert (found["mixed"], found["generator"], found["auto"]) == ([6, 6], 7, ["cpu", "cpu"])
