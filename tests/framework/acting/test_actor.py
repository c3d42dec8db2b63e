import copy
import dataclasses

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions, nn

import framework as rl
from bundles import BundleError
from framework.acting.distributions import Categorical, Gaussian, SquashedGaussian
from framework.config.experience import EpsilonOptions
from framework.config.options import view
from tests.toy_envs import Match, tiny


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sampling": "max", "eps": 0}, [0, 1, 0]),
        ({"sampling": "max", "eps": 0.4, "eps_repeat": 1}, [0.2, 0.8, 0]),
        ({"sampling": "max", "eps": 0.4, "eps_repeat": 32}, [0.2, 0.8, 0]),
        ({"sampling": "uniform"}, [0.5, 0.5, 0]),
        ({"sampling": "random", "eps": 0}, [0.1, 0.9, 0]),
        ({"sampling": "random", "eps": 0, "T": 2}, [0.25, 0.75, 0]),
    ],
)
def test_sampling_keeps_to_the_legal_actions(options, expected):
    agent = rl.Agent(rl.Bundle({"q": nn.Identity()}), tiny("q_learning", **options))
    actions = agent.sample(np.log([[1, 9, 99]] * 5000), mask=np.array([[1, 1, 0]] * 5000))
    assert np.bincount(actions, minlength=3) / 5000 == pytest.approx(expected, abs=0.025)
    assert 2 not in actions
    with pytest.raises(rl.UsageError, match="no legal action"):
        agent.predict([1.0, 2.0, 3.0], mask=[0, 0, 0])


def test_densities_agree_with_torchs():
    output, raw = torch.rand(5, 4), torch.randn(5, 2)
    normal = distributions.Independent(distributions.Normal(output[:, :2], 0.5 * output[:, 2:].exp()), 1)
    torch.testing.assert_close(Gaussian(output, 0.5).log_prob(raw), normal.log_prob(raw))
    torch.testing.assert_close(Gaussian(output, 0.5).entropy(), normal.entropy())
    action, log_prob = SquashedGaussian(output, 0.5).squash(raw)
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    torch.testing.assert_close(log_prob, squashed.log_prob(action), atol=1e-3, rtol=1e-3)


def test_a_masked_multi_discrete_choice():
    output = torch.tensor([[0.0, 0, 5, 5, 9]], requires_grad=True)
    choices = Categorical(output, torch.tensor([[1, 0, 1, 1, 0]]).bool(), 0.5, [2, 3])
    assert choices.log_prob(torch.tensor([[0, 1]])).item() == pytest.approx(-np.log(2))
    assert choices.entropy().item() == pytest.approx(np.log(2))
    choices.entropy().backward()
    assert output.grad.isfinite().all()


def test_predict_maps_onto_uneven_bounds():
    agent = rl.make_agent(Match("box"), tiny("td3"), bundle=rl.Bundle({"policy": nn.Identity()}))
    assert agent.predict([[-1, 1], [0, 0], [5, -5]]).tolist() == [[2, 0], [6, -0.5], [10, -1]]
    with pytest.raises(rl.UsageError, match="neither one observation nor a batch"):
        agent.predict([1, 2, 3])


def test_a_policy_of_the_wrong_width_is_refused():
    agent = rl.make_agent(Match("box"), tiny("ppo"), bundle=rl.Bundle({"policy": nn.Identity()}))
    with pytest.raises(BundleError, match=r"not \[B, 4\]: the means, then"):
        agent.predict([0, 0])


def test_a_flag_of_the_script_does_not_steer_the_core():
    extra = dataclasses.make_dataclass("Own", [("eps", float, 1.0), ("explore_rate", float, 0.0)])
    opt = rl.parse_options([], extra=extra, optim="ppo", device="cpu")
    rl.make_agent("CartPole-v1", opt).save("agent.safetensors")
    for agent in (rl.make_agent("CartPole-v1", copy.deepcopy(opt)), rl.load_agent("agent.safetensors", device="cpu")):
        assert (agent.opt.eps, view(agent.opt, EpsilonOptions).eps) == (1, 0)
        assert 0.3 < agent.sample(torch.zeros(200, 4)).float().mean() < 0.7


@pytest.mark.parametrize("obs", [{"x": [0.0]}, [0.0, 1], {"x": ["far"], "door": 1}])
def test_an_observation_of_another_structure_is_refused_by_name(obs):
    env = Match("box")
    env.observation_space = spaces.Dict(x=spaces.Box(-1, 1, (1,)), door=spaces.Discrete(2))
    with pytest.raises(rl.UsageError, match=r"not an observation of Dict\(.*door"):
        rl.make_agent(env, rl.parse_options([], optim="ppo")).predict(obs)
