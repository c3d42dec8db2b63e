from copy import deepcopy

import pytest
import torch
from torch import nn

import framework as rl
from bundles import Bundle, fast_paths
from tests.toy_envs import Match, run, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


@pytest.mark.parametrize("path", ["REGISTERS", "FUSED_ADAM"])
@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_a_run_without_a_fast_path_ends_with_the_same_weights(path, optimizer, monkeypatch):
    def weights():
        options = {"optimizer": optimizer, "weight_decay": 0.1, "max_grad_norm": 0.1, "normalize_obs": True}
        return run(lambda: Match("box"), "td3", **options).agent.bundle.state_dict()

    assert getattr(fast_paths, path)
    fast = weights()
    monkeypatch.setattr(fast_paths, path, None)
    torch.testing.assert_close(weights(), fast)


def test_a_product_without_onednn(monkeypatch):
    x, weight, bias = torch.rand(4, 3), torch.rand(2, 3), torch.rand(2)
    fast = fast_paths.onednn_linear(x, weight, bias)
    monkeypatch.setattr(fast_paths, "ONEDNN", None)
    torch.testing.assert_close([fast, fast_paths.onednn_linear(x, weight, bias)], [x @ weight.T + bias] * 2)


class Merging(nn.Identity):
    """Like LoRA's layers, it does more on a change of mode than to set a flag."""

    shift = 0

    def train(self, mode=True):
        self.shift = 0 if mode else 10
        return super().train(mode)

    def forward(self, s):
        return s + self.shift


@pytest.mark.parametrize("name", ["policy", None])
@pytest.mark.parametrize(
    ("make", "acting", "training"),
    [
        (lambda: nn.Dropout(1.0), 1, 0),
        (lambda: torch.jit.script(nn.Sequential(nn.Dropout(1.0))), 1, 0),
        (lambda: torch.compile(nn.Dropout(1.0), backend="eager"), 1, 0),
        (Merging, 11, 1),
    ],
)
def test_inference_is_eval_mode_and_gives_each_module_its_mode_back(make, acting, training, name):
    bundle = Bundle({"policy": nn.Sequential(make(), nn.Dropout(1.0).eval())})
    modes = [module.training for module in bundle.modules()]
    with bundle.inference(name):
        assert (bundle.output("policy", torch.ones(1)), torch.is_grad_enabled()) == (acting, False)
    assert [module.training for module in bundle.modules()] == modes
    assert (bundle.output("policy", torch.ones(1)), torch.is_grad_enabled()) == (training, True)


def test_forward_hooks_fire_on_every_module_of_a_built_in_network():
    agent, fired = rl.make_agent("CartPole-v1", tiny("ppo")), set()
    modules = dict(agent.bundle.models["policy"].named_modules())
    for name, module in modules.items():
        module.register_forward_hook(lambda *_, name=name: fired.add(name))
    deepcopy(agent).predict([0, 0, 0, 0])
    assert {"encoder", "hidden"} < fired == modules.keys()
