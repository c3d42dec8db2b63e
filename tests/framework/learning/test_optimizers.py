from copy import deepcopy

import pytest
import torch
from torch import nn

import framework as rl
from framework.learning.fast_optimizers import orthogonalize
from tests.helpers import same_weights


def network():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.Tanh(), nn.Flatten(), nn.Linear(8, 16), nn.Linear(16, 2))
    return model.to(memory_format=torch.channels_last)


def loss_of(model, step):
    x = torch.randn(4, 8, 3, 3, generator=torch.Generator().manual_seed(step))
    return (model if step % 3 else model[:4])(x).square().sum()  # at times the last layer has no gradient


def agent_of(**options):
    return rl.Agent(rl.Bundle({"policy": network()}), rl.parse_options([], device="cpu", alpha=0.01, **options))


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("limit", [0.5, 1e6])
def test_adam_and_clipping_match_torch(kind, limit):
    agent, model = agent_of(optimizer=kind.__name__, weight_decay=0.1, max_grad_norm=limit), network()
    optimizer = kind(model.parameters(), 0.01, weight_decay=0.1)
    for step in range(8):
        agent.update(loss_of(agent.bundle.models["policy"], step))
        optimizer.zero_grad()
        loss_of(model, step).backward()
        nn.utils.clip_grad_norm_(model.parameters(), limit)
        optimizer.step()
    torch.testing.assert_close(agent.bundle.models["policy"].state_dict(), model.state_dict())
    torch.testing.assert_close(agent.optimizers.state_dict()["moments"]["policy"], optimizer.state_dict()["state"])


def test_muon_matches_torchs_on_a_flattened_convolution():
    agent = agent_of(optimizer="muon", weight_decay=0.1)
    weight = agent.bundle.models["policy"][0].weight
    flat = nn.Parameter(weight.detach().flatten(1).clone())
    optimizer = torch.optim.Muon([flat], 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        flat.grad = torch.randn_like(flat)
        agent.update((weight.flatten(1) * flat.grad).sum())
        optimizer.step()
    torch.testing.assert_close(weight.flatten(1), flat, atol=5e-4, rtol=0)  # torch's works in bfloat16


@pytest.mark.parametrize("shape", [(2, 8, 40), (1, 40, 8)])
def test_orthogonalizing_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalize(torch.randn(shape) * 1e-4))
    assert 0.6 < values.min() <= values.max() < 1.3


@pytest.mark.parametrize("optimizer", ["adam", "muon", "rmsprop"])
def test_a_loaded_optimizer_goes_on_to_the_same_bits(optimizer):
    agent, resumed = agent_of(optimizer=optimizer), agent_of(optimizer=optimizer)
    for step in range(6):
        if step == 1:
            resumed.bundle.load_state_dict(agent.bundle.state_dict())
            resumed.optimizers.load_state_dict(deepcopy(agent.optimizers.state_dict()))
        for each in (agent, resumed):
            each.update(loss_of(each.bundle.models["policy"], step))
    assert same_weights(agent.bundle, resumed.bundle)
