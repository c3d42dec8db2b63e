import math

import pytest
import torch
from torch import nn

import framework as rl
from bundles import BundleError
from bundles.go import build_policy_model
from bundles.go.criterion import NextPoints


def test_darkforest_has_the_papers_layers():
    model, _ = build_policy_model(rl.parse_options([], recipe="darkforest"))
    shapes = [tuple(layer.weight.shape) for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    assert shapes == [(92, 25, 5, 5), (384, 92, 3, 3), *[(384, 384, 3, 3)] * 9, (3, 384, 3, 3)]
    assert [type(layer) for layer in model.trunk[:3]] == [nn.Conv2d, nn.ReLU, nn.BatchNorm2d]
    assert model.eval()(torch.zeros(1, 25, 19, 19)).shape == (1, 3, 361)


def test_a_resnet_is_sized_by_name_or_flag_and_can_pass():
    model, _ = build_policy_model(rl.parse_options([], model_name="resnet-2x8", channels=4, nstep=2, board_size=9))
    assert [layer.out_channels for layer in model.modules() if isinstance(layer, nn.Conv2d)] == [4] * 5
    assert model(torch.zeros(3, 16, 9, 9)).shape == (3, 2, 82)


@pytest.mark.parametrize("options", [{"model_name": "resnet-big"}, {"with_passes": True}, {"blocks": 2}])
def test_impossible_networks_are_refused(options):
    with pytest.raises(BundleError, match=next(iter(options))):
        build_policy_model(rl.parse_options([], recipe="darkforest", **options))


def test_the_loss_weighs_the_kth_move_by_one_over_k():
    loss = NextPoints(3, 5, False)(torch.zeros(4, 3, 25), torch.zeros(4, 3, dtype=torch.long))
    assert loss.item() == pytest.approx(math.log(25) * (1 + 1 / 2 + 1 / 3))


def test_accuracies():
    logits = -torch.arange(25.0).expand(4, 2, 25)  # point 0 is the favourite, then point 1, ...
    found = NextPoints(2, 5, False).metrics(logits, torch.tensor([[0, 9], [0, 9], [4, 9], [5, 1]]))
    assert found == {"1pi@1": 50, "1pi@5": 75, "2pi@1": 0, "2pi@5": 25}
    with pytest.raises(BundleError, match=r"\[B, 2, 26\], not \[4, 2, 25\]"):
        NextPoints(2, 5, True)(logits, None)


@pytest.mark.parametrize("turn", [lambda x: x.mT, lambda x: x.flip(-1), lambda x: x.rot90(1, (-2, -1))])
def test_a_symmetric_network_turns_its_answer_with_the_board(turn):
    model, _ = build_policy_model(rl.parse_options([], model_name="resnet-2x16-sym", board_size=7))
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight)  # whatever an optimizer makes of them
    s = torch.randn(2, 16, 7, 7)
    plain, turned = (model.eval()(x)[..., :49].view(2, 7, 7) for x in (s, turn(s)))
    torch.testing.assert_close(turned, turn(plain), atol=1e-3, rtol=1e-4)
    assert not torch.allclose(turned, plain, atol=0.1)
    with pytest.raises(BundleError, match="multiples of 8"):
        build_policy_model(rl.parse_options([], model_name="resnet-2x12-sym"))
