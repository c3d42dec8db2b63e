import numpy as np
import pytest
import torch
from torch import nn

import framework as rl
from tests.helpers import as_json, same_weights
from tests.toy_envs import SYNCHRONOUS_RULES, tiny

ENCODER = "tests.framework.tasks.test_encoder:pretrained"


def pretrained(opt, observation_space):
    frozen = nn.Linear(observation_space.shape[0], 5).requires_grad_(False)
    nn.init.constant_(frozen.weight, 0.5)
    return nn.Sequential(frozen, nn.LazyLinear(7))


@pytest.mark.parametrize("rule", [*SYNCHRONOUS_RULES, "impala"])
def test_every_rule_puts_its_heads_on_it(rule):
    opt = tiny(rule, env="CartPole-v1" if "q_" in rule else "Pendulum-v1", encoder=ENCODER, max_episode_steps=8)
    state = rl.train(opt)
    networks = [model for key, model in state.agent.bundle.models.items() if key not in ("temperature", "spread")]
    assert all(torch.all(model.encoder.module[0].weight == 0.5) and model.encoder.width == 7 for model in networks)
    assert same_weights(rl.load_agent(state.out / "last.safetensors", encoder=ENCODER).bundle, state.agent.bundle)


def test_a_checkpoint_needs_it_named_again(capsys):
    rl.train(tiny("ppo", env="CartPole-v1", encoder=ENCODER, out="run"))
    with pytest.raises(rl.UsageError, match=f"--encoder {ENCODER}"):
        rl.load_agent("run")
    assert np.isfinite(as_json(capsys, "evaluate", "run", "--encoder", ENCODER)["return"])
    assert as_json(capsys, "export", "run", "--encoder", ENCODER, "--onnx", "a.onnx")["error"] < 1e-4
    with pytest.raises(rl.UsageError, match="cannot be used with --model_name"):
        rl.train(tiny("ppo", env="CartPole-v1", encoder=ENCODER, model_name="a:b"))
