"""The default networks under --bfloat16."""

from functools import partial

import gymnasium as gym
import torch

import framework as rl
from tests.toy_envs import run, tiny

CARTPOLE = partial(gym.make, "CartPole-v1")


def test_ppo_finds_no_change_in_a_policy_that_has_not_changed():
    def sharpen(state):
        with torch.no_grad():
            state.agent.bundle.models["policy"].head.weight.mul_(300)

    state = run(CARTPOLE, "ppo", {"onStart": sharpen}, bfloat16=True, alpha=0.0, ppo_epochs=1, clip=1e-5)
    assert state.agent.latest_metrics["clipped"] == 0


def test_ppo_finds_no_change_in_a_network_for_games_either():
    sizes = {"num_forward_models": 4, "rollout_length": 8, "total_steps": 32, "episodes": 2, "ppo_epochs": 1}
    opt = rl.parse_options([], game="connect_four", optim="ppo", bfloat16=True, alpha=0.0, clip=1e-6, **sizes)
    assert rl.train(opt).agent.latest_metrics["clipped"] == 0


def test_q_values_that_differ_in_their_fourth_digit_stay_apart():
    bundle = rl.make_agent(CARTPOLE(), tiny("q_learning", bfloat16=True, dueling=False)).bundle
    with torch.no_grad():
        bundle.models["q"].head.weight.zero_()
        bundle.models["q"].head.bias.copy_(torch.tensor([100.0, 100.1]))
    q = bundle.output("q", torch.randn(1, 4))
    assert q.requires_grad
    assert torch.equal(q[0], torch.tensor([100.0, 100.1]))
