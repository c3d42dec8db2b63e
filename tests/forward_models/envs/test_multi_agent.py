import pytest
import torch
from gymnasium import spaces
from mpe2 import simple_adversary_v3, simple_spread_v4

import framework as rl
from forward_models.protocol import ForwardModelError
from framework.cli import main
from tests.helpers import as_json, same_weights
from tests.toy_envs import Relay, assert_resumes_exactly, run, samples_of


@pytest.mark.parametrize("rule", ["ppo", "policy_gradient", "impala", "q_learning"])
def test_samples_hold_the_transitions_of_agents_that_were_there(rule):
    for sample in samples_of(
        Relay, rule, **{"q_learning": {"return_steps": 1}, "impala": {"batchsize": 16}}.get(rule, {})
    ):
        (agent, steps, sign), (next_agent, next_steps, _) = sample["s"].unbind(-1), sample["s_next"].unbind(-1)
        assert set(agent.flatten().tolist()) <= {0, 1} and steps.min() >= 0
        assert torch.equal(next_agent, agent) and torch.equal(next_steps, steps + 1)
        assert torch.equal(sample["r"], (sample["a"] == sign).float())
        assert torch.equal(sample["terminated"], (agent == 0) & (steps == 2))
        assert sample["truncated"][(agent == 1) & (steps == 3)].all()
        if sample["r"].ndim == 2:  # a step that goes on is followed by its own next one
            goes_on = ~(sample["terminated"] | sample["truncated"])[:-1]
            assert goes_on.any() and torch.equal(sample["s_next"][:-1][goes_on], sample["s"][1:][goes_on])


def test_it_learns_and_scores_whole_games():
    state = run(Relay, "ppo", total_steps=2000, epoch_size=2000, num_forward_models=4, alpha=1e-2, episodes=5)
    assert state.test_errs == pytest.approx({"return": 7 / 3, "length": 5})


def test_a_time_limit_truncates_every_agent():
    sample = samples_of(Relay, "policy_gradient", max_episode_steps=2)[0]
    assert torch.equal(sample["truncated"], sample["s"][..., :2].sum(-1) == 1)


@pytest.mark.parametrize("rule", ["ppo", "q_learning", "policy_gradient"])
def test_it_resumes_to_the_same_bits(rule):
    assert_resumes_exactly(Relay, rule, total_steps=240)


def test_processes_give_the_same_run():
    assert same_weights(*(run(Relay, "ppo", nprocess=count).agent.bundle for count in (0, 1)))


def test_a_real_environment_trains_from_the_command_line(capsys):
    env = ["--env", "mpe2.simple_spread_v4:parallel_env"]
    sizes = "--total_steps 60 --rollout_length 10 --num_forward_models 2 --episodes 2 --out spread"
    as_json(capsys, "train", *env, *sizes.split(), "--env_kwargs", '{"continuous_actions": true, "max_cycles": 4}')
    assert as_json(capsys, "evaluate", "spread", *env, "--video", "spread.gif")["length"] == 4
    assert rl.load_agent("spread").actor.action_space == spaces.Box(0, 1, (5,))
    assert main(["evaluate", "spread", *env, "--csv", "steps.csv"])
    assert "--csv cannot hold the steps of several agents" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "message"),
    [(simple_spread_v4.env, "parallel_env"), (simple_adversary_v3.parallel_env, "adversary_0 has Box.* but agent_0")],
)
def test_refusals(make, message):
    with pytest.raises(ForwardModelError, match=message):
        rl.make_agent(make(), rl.parse_options([], optim="dqn"))


class Forgetful(Relay):
    def step(self, actions):
        self.agents = list(actions)
        result = super().step(actions)
        self.agents = ["first", "second"]
        return result


def test_an_agent_that_has_ended_is_gone_even_if_it_is_still_listed():
    assert run(Forgetful, "ppo", max_episode_steps=8).test_errs["length"] == 5
