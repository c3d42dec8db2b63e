"""One update of each rule, on models whose outputs are constants."""

import math

import pytest
import torch
from torch import nn, tensor

import framework as rl


class Constant(nn.Module):
    """The same output in every state, plus `slope` × the action."""

    def __init__(self, value, slope=0.0):
        super().__init__()
        self.value, self.slope = nn.Parameter(tensor(value, dtype=torch.float32)), slope

    def forward(self, s, action=None):
        output = self.value.expand(len(s), *self.value.shape)
        return output if action is None else output + self.slope * action.sum(1)


def agent_of(rule, models, **options):
    plain = {"optimizer": "sgd", "alpha": 0.1, "gamma": 0.5, "max_grad_norm": 0, "device": "cpu"}
    return rl.Agent(rl.Bundle(models), rl.parse_options([], optim=rule, **{**plain, **options}))


def transitions(a, r, **more):
    r = tensor(r, dtype=torch.float32)
    s, never = torch.zeros(*r.shape, 1), torch.zeros(r.shape, dtype=torch.bool)
    made = {"s": s, "s_next": s, "a": tensor(a), "r": r, "terminated": never, "truncated": never}
    return made | {key: tensor(value) for key, value in more.items()}


@pytest.mark.parametrize(
    ("rule", "more", "target"),
    [
        ("dqn", {}, 1 + 8 / 2),
        ("double_dqn", {}, 1 + 4 / 2),  # q picks action 2
        ("dqn", {"mask_next": [[False, True, True]]}, 1 + 6 / 2),
        ("double_dqn", {"mask_next": [[True, True, False]]}, 1 + 6 / 2),
        ("dqn", {"steps": [3]}, 1 + 8 / 8),
        ("dqn", {"truncated": [True]}, 1 + 8 / 2),
        ("dqn", {"truncated": [True], "terminated": [True]}, 1),
    ],
)
def test_q_targets(rule, more, target):
    agent = agent_of(rule, {"q": Constant([0, 1, 2]), "fix_q": Constant([8, 6, 4])})
    assert agent.optimize(transitions([0], [1], **more))["q"] == target - 0.5  # Huber's loss from Q = 0
    assert agent.value([0.0], mask=[1, 1, 0]) == 1


@pytest.mark.parametrize(
    ("options", "expected"), [({"target_interval": 2}, [0, 0.2, 0.2]), ({"tau": 0.5}, [0.05, 0.125, 0.2125])]
)
def test_periodic_and_soft_target_updates(options, expected):
    agent, seen = agent_of("dqn", {"q": Constant([0])}, **options), []
    for _ in expected:  # each update adds 0.1 to q
        agent.optimize(transitions([0], [9]))
        seen.append(agent.bundle.models["fix_q"].value.item())
    assert seen == pytest.approx(expected)


def test_reinforce_with_a_mask():
    agent = agent_of("reinforce", {"policy": Constant([0, 0, 9])}, normalize_returns=False)
    sample = transitions([[0], [1]], [[1], [4]], mask=[[[True, True, False]]] * 2, terminated=[[False], [True]])
    metrics = agent.optimize(sample)
    assert metrics["policy"].item() == pytest.approx(math.log(2) * (3 + 4) / 2)  # returns 1 + 4/2 and 4
    assert metrics["entropy"].item() == pytest.approx(math.log(2))
    assert agent.bundle.models["policy"].value.tolist() == pytest.approx([-0.025, 0.025, 9])


def test_actor_critic_reads_its_weights_at_each_update():
    models = {"policy": Constant([0, 0]), "value": Constant(4)}
    agent = agent_of("a2c", models, normalize_reward=False, critic_alpha=0.5)
    agent.opt.value_weight = 0.25
    metrics = agent.optimize(transitions([[0], [0]], [[3], [4]]))
    # Returns 3 + 6/2 and 4 + 4/2, so both advantages are 2.
    assert (metrics["policy"].item(), metrics["value"]) == (pytest.approx(2 * math.log(2)), 4)
    assert models["value"].value == 4 + 0.5 * 0.25 * 2 * 2

    agent.opt.entropy_weight, agent.opt.value_weight = 1.0, 0.0
    before = models["policy"].value[0].item()
    agent.optimize(transitions([[0]], [[4.5 / 2]]))  # no advantage, so only the entropy pulls
    assert 0 < models["policy"].value[0] < before


def test_ppo_stops_pushing_once_the_ratio_is_clipped():
    models = {"policy": Constant([0, 0]), "value": Constant(0)}
    options = {"normalize_reward": False, "normalize_advantages": False, "value_weight": 0, "ppo_epochs": 4}
    metrics = agent_of("ppo", models, alpha=1, **options).optimize(transitions([[0]], [[1]]))
    # The first step moves the logits by ±1/2, to a ratio of 1.46; the other three find it clipped at 1.2.
    assert models["policy"].value.tolist() == [0.5, -0.5]
    assert (metrics["policy"].item(), metrics["clipped"]) == (pytest.approx(-(1 + 3 * 1.2) / 4), 0.75)


def test_ddpg():
    models = {"policy": Constant([0]), "q": Constant(0, 2), "fix_policy": Constant([0.5]), "fix_q": Constant(3, 2)}
    metrics = agent_of("ddpg", models, critic_alpha=0.25, tau=1).optimize(transitions([[0.5]], [1]))
    assert metrics["q"] == (1 + (3 + 1) / 2 - 1) ** 2
    assert (models["q"].value, models["fix_policy"].value.item()) == (0.25 * 2 * 2, pytest.approx(0.1 * 2))


def test_td3_takes_the_lesser_critic_and_delays_the_actor():
    models = {
        "policy": Constant([0]),
        "q1": Constant(0, 1),
        "q2": Constant(0),
        "fix_q1": Constant(9),
        "fix_q2": Constant(4),
    }
    agent = agent_of("td3", models)
    first = agent.optimize(transitions([[0.0]], [1]))
    assert (first["q"], models["policy"].value, models["fix_q2"].value) == ((1 + 4 / 2) ** 2, 0, 4)
    agent.optimize(transitions([[0.0]], [1]))
    assert models["policy"].value.item() == pytest.approx(0.1)
    assert models["fix_q2"].value < 4


def test_td3_clips_its_smoothing_noise():
    models = {"policy": Constant([0]), "q1": Constant(0, 1), "q2": Constant(0, 1)}
    metrics = agent_of("td3", models, target_noise=1e9).optimize(transitions([[0.0]] * 9, [0] * 9))
    assert metrics["q"] == (0.5 / 2) ** 2  # every target action is ±0.5


@pytest.mark.parametrize("temperature", [2, None])
def test_sac(temperature, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    models = {
        "policy": Constant([1, 0]),
        "q1": Constant(0),
        "q2": Constant(0),
        "fix_q1": Constant(9),
        "fix_q2": Constant(4),
    }
    agent = agent_of("sac", models, temperature=temperature)
    metrics = agent.optimize(transitions([[0.0]], [1]))
    log_prob = -0.5 * math.log(2 * math.pi) - math.log(1 - math.tanh(1) ** 2)
    assert metrics["q"].item() == pytest.approx((1 + (4 - (temperature or 1) * log_prob) / 2) ** 2)
    if temperature is None:  # the entropy is above its goal of −1, so the temperature falls
        assert agent.bundle.models["temperature"].log.item() == pytest.approx(-0.1 * (-log_prob + 1))
    else:
        assert "temperature" not in agent.bundle


def test_cacla_trains_each_critic_on_its_own_batch():
    models = {"policy": Constant([0]), "value1": Constant(2), "value2": Constant(4), "fix_value2": Constant(0)}
    agent = agent_of("cacla", models, critic_alpha=0.5)
    agent.optimize(transitions([[0.0]] * 2, [10, 20]))
    # At this rate a critic lands on its target, r/2 + V'/2: from itself, or from its frozen copy.
    assert (models["value1"].value, models["value2"].value, agent.value([0.0])) == (6, 10, 8)


def test_caclas_actor_learns_from_exploratory_actions_that_every_critic_likes():
    models = {"policy": Constant([0]), "value1": Constant(2), "value2": Constant(4)}
    agent = agent_of("cacla", models, critic_alpha=0, alpha=0.5, batchsize=2)
    # The error (r − V)/2 is positive under both critics where r > 4, so only 0.5 is queued.
    sample = transitions([[0.5], [-1], [-1], [-1]], [5, 3, 5, 4], explored=[True, True, False, True])
    assert (agent.optimize(sample)["actor_iterations"], models["policy"].value) == (0, 0)
    sample["a"][0] = 1
    assert (agent.optimize(sample)["actor_iterations"], models["policy"].value) == (1, 0.75)


def test_cacla_with_average_reward():
    models = {"policy": Constant([0]), "value1": Constant(2)}
    agent = agent_of("cacla", models, num_critics=1, critic_alpha=0.5, reward_mode="average", avg_reward_step=0.25)
    agent.learner.saved["warmup_reward"] = 3
    assert agent.optimize(transitions([[0.0]], [7]))["average_reward"] == 3 + (7 - 3) / 4
    assert models["value1"].value == 7 - 3 + 2
