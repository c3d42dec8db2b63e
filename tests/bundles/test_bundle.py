import pytest
import torch
from torch import nn

from bundles import Bundle, BundleError
from bundles.scaling import Scaling, moments


class Shared(nn.Module):
    calls = 0

    def forward(self, s):
        self.calls += 1
        return s * 2, s.sum(1)


def test_a_shared_model_runs_once_for_both_outputs():
    model = Shared()
    outputs = Bundle({"policy,value": model})(torch.ones(1, 3), "policy", "value")
    assert (outputs["policy"].tolist(), outputs["value"].tolist(), model.calls) == ([[2, 2, 2]], [3], 1)


def test_mistakes_are_named():
    layer, s = nn.Linear(3, 1), torch.ones(2, 3)
    for make, message in [
        (lambda: Bundle({"policy": layer, "policy,value": layer}), "two models give 'policy'"),
        (lambda: Bundle({"policy": layer}, {"polcy": nn.MSELoss()}), "no model 'polcy'"),
        (lambda: Bundle({"q": layer, "fix_q": layer}), "must be a copy"),
        (lambda: Bundle({"value": layer})(s), r"shape \[B\], not \[2, 1\]"),
        (lambda: Bundle({"policy,value": layer})(s), "a tensor for each"),
    ]:
        with pytest.raises(BundleError, match=message):
            make()


def test_a_target_gets_buffers_too_and_stays_in_eval_mode():
    bundle = Bundle({"q": nn.BatchNorm1d(1)})
    bundle.add_target_network("q")
    q, target = bundle.train().models.values()
    q(torch.tensor([[9.0], [11.0]]))
    nn.init.constant_(q.weight, 5)
    bundle.sync_target(0.25)
    assert target.weight.item() == 2  # 1 + 0.25 × (5 − 1)
    assert target.running_mean.item() == q.running_mean.item() == 1  # 0.1 × 10
    assert (target.num_batches_tracked, target.training, target.weight.requires_grad) == (1, False, False)


def test_scaling_merges_batches_and_leaves_constants_and_images_alone():
    x = torch.stack([torch.randn(90) * 5 + 100, torch.full((90,), 1234.567)], dim=1)
    s = {"image": torch.ones(90, 2, dtype=torch.uint8), "x": x}
    scaling, loaded = Scaling(), Scaling()
    for part in (slice(0, 7), slice(7, 90)):
        scaling.observe({key: value[part] for key, value in s.items()})
    loaded.load_state_dict(scaling.state_dict())
    scaled = loaded({**s, "x": x + torch.tensor([0, 2.0])})
    torch.testing.assert_close(scaled["x"][:, 0], (x[:, 0] - x[:, 0].mean()) / x[:, 0].std(correction=0))
    assert scaled["x"][:, 1].tolist() == pytest.approx([2] * 90, abs=1e-3)
    assert scaled["image"] is s["image"]


def test_the_moments_of_a_large_batch_are_exact_far_from_zero_and_for_a_constant():
    noise = torch.randn(2**16, generator=torch.Generator().manual_seed(0))
    x = torch.stack([noise, 1e4 + noise, torch.full((2**16,), 0.1)], 1)
    variance, mean = moments(x)[1][0]
    expected = torch.var_mean(x.double(), 0, correction=0)
    torch.testing.assert_close((variance.double(), mean.double()), expected, atol=1e-6, rtol=1e-5)
    assert variance[2] == 0
