"""What a script does with its options after `parse_options` holds."""

from pathlib import Path

import gymnasium as gym
import pytest
from torch import nn

import framework as rl
from tests.toy_envs import Match, run, tiny

SMALL = {"epoch_size": 64, "epoch_size_test": 64, "maxepoch": 1}


def test_an_assignment_outlasts_the_switch_to_the_sample():
    opt = rl.parse_options([], **SMALL)
    opt.optimizer, opt.schedule = "adam", "constant"
    assert (opt.datasource, opt.optimizer, opt.schedule, opt.alpha) == ("moyo_sample", "adam", "constant", 0.008)


def test_a_printed_config_without_data_also_fits_the_sample(capsys):
    with pytest.raises(SystemExit):
        rl.parse_options(["--print_config"], **SMALL)
    Path("printed.toml").write_text(capsys.readouterr().out)
    plain, again = rl.parse_options([], **SMALL), rl.parse_options(["--config", "printed.toml"])
    assert plain.nstep == again.nstep
    assert plain.to_dict() == again.to_dict() | {"config": None}


def own_models():
    return rl.Bundle({"policy": nn.Linear(2, 3), "value": nn.Sequential(nn.Linear(2, 1), nn.Flatten(0))})


def test_a_second_agent_changes_no_setting_of_a_run():
    state = run(lambda: Match("discrete"), "ppo", {"onStart": lambda state: rl.Agent(own_models(), state.opt)})
    assert state.opt.normalize_obs


def test_a_rate_that_is_set_to_its_provisional_default_stays():
    opt = tiny("ppo", schedule="constant")
    agent = rl.Agent(rl.make_agent(Match("box"), tiny("ppo")).bundle, opt)
    agent.set_lr(1e-3)
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Match("box")})
    assert set(agent.get_lr().values()) == {1e-3}


def test_a_value_keeps_its_units_when_it_is_fine_tuned_without_normalization():
    def train(**options):
        agent = rl.make_agent(Match("discrete"), tiny("ppo", **options), bundle=own_models())
        paying = gym.wrappers.TransformReward
        return rl.run_rl(agent, {"forward_model_generator": lambda *_: paying(Match("discrete"), lambda r: 100 * r)})

    assert train(init_from=train(normalize_reward=True).out).errs["value"] < 10


def test_another_environment_does_not_get_the_arguments_of_the_first():
    opt = tiny("ppo", env="Pendulum-v1", env_kwargs={"g": 9.0}, max_episode_steps=4, out="run")
    rl.train(opt)
    assert rl.load_agent("run", env="MountainCarContinuous-v0", env_kwargs={}).opt.env_kwargs == {}
