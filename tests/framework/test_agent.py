import numpy as np
import pytest
import torch
from torch import nn

import framework as rl
from bundles import BundleError
from tests.helpers import same_weights, signs_agent


def weight(value):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, value)
    return layer


def sgd(bundle, **options):
    return rl.Agent(bundle, rl.parse_options([], optimizer="sgd", alpha=0.1, device="cpu", **options))


def test_one_regression_step_by_hand():
    agent = sgd(rl.Bundle({"policy": weight(1)}, nn.MSELoss()))
    # (1 × 2 − 5)² = 9, whose gradient is 2 × −3 × 2 = −12.
    assert agent.optimize({"s": np.array([[2.0]]), "a": np.array([[5.0]])}) == {"policy": 9}
    assert agent.predict(np.array([1.0])) == pytest.approx([2.2])


def test_update_steps_only_the_named_models_through_the_modifier():
    a, b = weight(1), weight(1)
    agent = sgd(rl.Bundle({"a": a, "b": b}, gradient_modifier=lambda key, model: model.weight.grad.mul_(3)))
    agent.update((a.weight * b.weight).sum(), "a")
    assert (a.weight.item(), b.weight.item(), b.weight.grad) == (pytest.approx(0.7), 1, None)


def test_a_layer_in_two_models_is_stepped_once_and_can_be_saved():
    layer = weight(1)
    agent = sgd(rl.Bundle({"a": layer, "b": nn.Sequential(layer)}), max_grad_norm=2)
    agent.update(layer.weight.sum() * 50)
    agent.save("tied.safetensors")
    assert rl.load_agent("tied.safetensors", rl.Bundle({"a": weight(0), "b": nn.Sequential(weight(0))}))
    assert layer.weight.item() == pytest.approx(0.8)


def test_rates_and_momentum_by_model():
    a = weight(0)
    agent = sgd(rl.Bundle({"a": a, "b": weight(0)}), momentum=0.5)
    agent.set_lr(2, "a")
    agent.reduce_lr(2)
    assert agent.get_lr() == {"a": 1, "b": 0.05}
    for _ in range(2):
        agent.update(a.weight.sum(), "a")
    agent.reset_optimizer("a")
    agent.update(a.weight.sum(), "a")
    assert a.weight.item() == -(1 + 1.5 + 1)
    with pytest.raises(rl.UsageError, match="divides"):
        agent.reduce_lr(0.5)


def test_predict_answers_in_kind_and_leaves_the_mode():
    agent = signs_agent(nn.Sequential(nn.Dropout(1.0), nn.Flatten()))
    assert agent.predict(np.array([0.0, 2.0, 1.0])) == agent.predict([0.0, 2.0, 1.0]) == 1
    assert agent.predict(np.array([0.0, 2.0, 1.0]), mask=[1, 0, 1]) == 2
    assert torch.equal(agent.predict(torch.eye(3)), torch.arange(3))
    assert agent.sample(np.array([[0.0, 0.0, 99.0]])).tolist() == [2]
    assert agent.bundle.models["policy"][0].training


@pytest.mark.parametrize("loss", [nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.PoissonNLLLoss])
@pytest.mark.parametrize(("width", "target"), [(1, torch.ones(4)), (1, torch.ones(4).long()), (3, torch.ones(4, 1))])
def test_a_target_that_would_broadcast_is_refused(loss, width, target):
    agent = sgd(rl.Bundle({"policy": nn.Linear(1, width)}, loss()))
    with pytest.raises(BundleError, match=rf"\[4, {width}\], its target \[4"):
        agent.optimize({"s": torch.ones(4, 1), "a": target})


def test_a_function_may_reshape_the_output_for_labels_but_not_for_floats():
    def squared(output, labels):
        return (output[:, 0] - labels).square().mean()

    agent = sgd(rl.Bundle({"policy": weight(1)}, squared))
    assert agent.optimize({"s": torch.ones(4, 1), "a": torch.full([4], 3)})["policy"] == 4
    with pytest.raises(BundleError, match=r"\[4, 1\], its target \[4\]"):
        agent.optimize({"s": torch.ones(4, 1), "a": torch.ones(4)})


def test_load_copies_what_matches():
    source = sgd(rl.Bundle({"policy": weight(3), "other": weight(4)}))
    source.save("all.safetensors")
    agent = sgd(rl.Bundle({"policy": weight(0), "other": nn.Linear(2, 2)}))
    assert agent.load("all.safetensors") == ["policy"]
    assert same_weights(agent.bundle.models["policy"], source.bundle.models["policy"])
    with pytest.raises(rl.UsageError, match="matches other"):
        agent.load("all.safetensors", "other")
    with pytest.raises(rl.UsageError, match="pass bundle="):
        rl.load_agent("all.safetensors")


def test_a_users_rule_on_float_targets_predicts_floats():
    agent = rl.Agent(rl.Bundle({"policy": nn.Identity()}), rl.parse_options([]), optim=lambda agent, sample: {})
    agent.optimize({"s": torch.ones(4, 2), "a": torch.ones(4, 2)})
    assert agent.predict([0.5, 2.0]).tolist() == [0.5, 2]


def test_optimizer_eps():
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    agent = signs_agent(model, optimizer="adam", alpha=1, optimizer_eps=3)
    agent.update(model.weight.sum())
    assert model.weight.item() == pytest.approx(-1 / (1 + 3))  # Adam's first step is −g / (|g| + ε)
    with pytest.raises(rl.UsageError, match="sgd ignores --optimizer_eps"):
        signs_agent(optimizer="sgd", optimizer_eps=3)
