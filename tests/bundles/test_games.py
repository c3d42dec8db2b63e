import pytest
import torch

import framework as rl
from bundles import BundleError
from bundles.blueprints import build
from bundles.games import game_network


@pytest.mark.parametrize(
    ("shape", "actions"), [((3, 6, 7), 7), ((4, 5), 21), ((2, 3, 3), 36), ((1, 1, 1), 2), ((9,), 4)]
)
def test_the_default_network_fits_any_board_or_a_vector(shape, actions):
    model, s = game_network(None, shape, actions, False).eval(), torch.rand(5, *shape)
    logits, values = model(s)
    assert (logits.shape, values.shape) == ((5, actions), (5,))
    torch.testing.assert_close(model(s[2:3]), (logits[2:3], values[2:3]))


@pytest.mark.parametrize("name", ["resnet-2x8", "mlp-2x8", "go"])
def test_a_folded_tower_gives_what_the_plain_one_does(name):
    go = {"planes": 3, "nstep": 1, "blocks": 2, "channels": 8, "symmetric": True, "with_value": True}
    model = build("go.resnet", **go) if name == "go" else game_network(name, (3, 5, 5), 26, False)
    model(3 * torch.randn(16, 3, 5, 5) + 1)  # moves the statistics of batch norm
    for count in (7, 1):
        with rl.Bundle(model).inference():
            plain = model(s := torch.rand(count, 3, 5, 5))
            for bfloat16, tolerance in ((False, 1e-5), (True, 0.05)):
                with model.trunk.folded(bfloat16):
                    torch.testing.assert_close(model(s), plain, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("name", "cause"), [("resnet-2x8", "needs a board"), ("mlp", "unknown --model_name")])
def test_a_name_that_does_not_fit_is_refused(name, cause):
    with pytest.raises(BundleError, match=cause):
        game_network(name, (9,), 3, False)
