import platform

import pytest
import torch
from torch import nn

from bundles import linear


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the layer uses oneDNN on x86 alone")
def test_a_wide_layer_has_the_outputs_and_derivatives_of_a_plain_one(monkeypatch):
    monkeypatch.setattr(linear, "onednn_pays", lambda: True)
    torch.manual_seed(0)
    wide, plain = linear.linear(300, 260), nn.Linear(300, 260)
    plain.load_state_dict(wide.state_dict())
    x = torch.randn(300, 130).T.requires_grad_()  # not contiguous

    def results(layer):
        y = layer(x).relu_()
        first = torch.autograd.grad(y.square().sum(), [x, *layer.parameters()], create_graph=True)
        return y, first, torch.autograd.grad(first[0].square().sum() + layer(x).sum(), [x, *layer.parameters()])

    assert type(wide(x).grad_fn) is not type(plain(x).grad_fn)
    torch.testing.assert_close(results(wide), results(plain), rtol=1e-4, atol=1e-3)
    assert torch.equal(wide.double()(x.double()), plain.double()(x.double()))
