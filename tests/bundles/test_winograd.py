import pytest
import torch
from torch import nn

from bundles import board_conv
from bundles.towers import Tower, plain_conv
from bundles.winograd import Convolution


def direct(x, weight):
    return nn.functional.conv2d(x, weight, padding=1)


def assert_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(a, b, rtol=0, atol=1e-4 * b.abs().max().item())


@pytest.mark.parametrize("shape", [(5, 8, 19, 19), (1, 16, 1, 1), (3, 8, 6, 7), (27, 8, 8, 5), (0, 8, 4, 4)])
def test_values_and_gradients_equal_those_of_the_direct_method(shape):
    torch.manual_seed(0)
    x, weight = torch.randn(shape, requires_grad=True), torch.randn(24, shape[1], 3, 3, requires_grad=True)
    ours, theirs = Convolution.apply(x, weight), direct(x, weight)
    assert ours.shape == theirs.shape
    if len(x):
        gradient = torch.randn_like(theirs)
        assert_close(*([y, *torch.autograd.grad(y, [x, weight], gradient)] for y in (ours, theirs)))


def test_a_gradient_penalty_has_a_derivative():
    torch.manual_seed(0)
    x, weight = torch.randn(2, 8, 5, 5, requires_grad=True), torch.randn(8, 8, 3, 3, requires_grad=True)

    def penalty_gradient(convolve):
        (slope,) = torch.autograd.grad(convolve(x, weight).square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, weight])

    assert_close(penalty_gradient(Convolution.apply), penalty_gradient(direct))


def test_a_tower_learns_the_same_by_either_method(monkeypatch):
    torch.manual_seed(0)
    tower, x, found = Tower(3, 1, 32, plain_conv), torch.randn(2, 3, 13, 13), []
    monkeypatch.setattr(board_conv, "MAX_THREADS", torch.get_num_threads())
    for suits in (True, False):
        monkeypatch.setattr(board_conv, "suits_processor", lambda suits=suits: suits)
        conv = tower[3].branch[0]
        assert isinstance(conv(torch.ones(1, 32, 13, 13)).grad_fn, Convolution._backward_cls) == suits
        y = tower(x)
        found.append([y, *torch.autograd.grad(y.square().mean(), list(tower.parameters()))])
    assert_close(*found)
