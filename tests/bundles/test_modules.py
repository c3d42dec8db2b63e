"""Modules as people bring them."""

import threading
from functools import partial

import gymnasium as gym
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import framework as rl
from bundles import BundleError
from tests.helpers import run_signs, same_weights
from tests.toy_envs import REPLAY_RULES, Match, tiny

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def fit(rule, models, *tables, env="CartPole-v1", **options):
    make = partial(gym.make, env, max_episode_steps=20)
    agent = rl.make_agent(make(), tiny(rule, **options), bundle=rl.Bundle(models))
    return rl.run_rl(agent, [{"forward_model_generator": lambda *_: make()}, *tables])


def encoder():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.ReLU())


@pytest.mark.parametrize("more", [{}, {"asynchronous": True}])
def test_a_frozen_submodule_does_not_move(more):
    frozen = encoder().requires_grad_(False).eval()
    before = {name: value.clone() for name, value in frozen.state_dict().items()}
    state = fit("q_learning", {"q": nn.Sequential(frozen, nn.Linear(8, 2))}, weight_decay=0.1, **more)
    torch.testing.assert_close(dict(frozen.state_dict()), before, atol=0, rtol=0)
    assert state.step > 0
    assert not any(module.training for module in frozen.modules())


def test_which_modules_keep_their_eval_mode():
    pretrained, partly, later = encoder().eval(), encoder(), encoder()
    partly[1].eval()
    bundle = rl.Bundle({"a": nn.Sequential(pretrained, partly, later), "b": nn.Dropout().eval()}).train()
    later.requires_grad_(False).eval()  # as a callback may
    bundle.eval().train()
    assert (pretrained[1].training, partly[1].training, partly[2].training, later[1].training) == (1, 0, 1, 0)
    assert bundle.models["b"].training
    later.requires_grad_(True).train()
    assert bundle.eval().train().models["a"][2][1].training


def test_a_frozen_model_is_passed_over_unless_all_are():
    policy = nn.Linear(3, 1).requires_grad_(False)
    assert fit("ddpg", {"policy": policy, "q": Critic(nn.Linear(4, 1))}, env="Pendulum-v1").step > 0
    with pytest.raises(rl.UsageError, match="nothing to train"):
        run_signs(model=nn.Linear(3, 2).requires_grad_(False))


class Recurrent(nn.GRU):
    def forward(self, s):
        assert self.training or not torch.is_grad_enabled(), "cuDNN would have no backward pass"
        return super().forward(s[None])[0][0]


@pytest.mark.parametrize("rule", ["ppo", "impala"])
@pytest.mark.parametrize("layer", [nn.Dropout, partial(nn.BatchNorm1d, 8), partial(Recurrent, 8, 8, 2, dropout=0.5)])
def test_a_policy_that_does_not_change_has_ratios_of_1(rule, layer):
    policy = nn.Sequential(nn.Linear(4, 8), layer(), nn.Linear(8, 2))
    models = {"policy": policy, "value": nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))}
    state = fit(rule, models, alpha=0, normalize_obs=False, batchsize=8)
    assert (state.errs["kl"], state.errs.get("clipped", 0)) == (pytest.approx(0, abs=1e-7), 0)
    assert (policy[1].training, getattr(policy[1], "dropout", 0.5)) == (True, 0.5)


class Critic(nn.Sequential):
    def forward(self, s, *action):
        return super().forward(torch.cat([s, *action], 1)).squeeze(1)


def lazy_models(rule):
    def layers(width):
        return nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(width)

    if "q_learning" in rule:
        return {"q": nn.Sequential(*layers(2))}
    critics = {"ddpg": ["q"], "cacla": ["value1", "value2"], "iql": ["q1", "q2", "value"]}.get(rule, ["q1", "q2"])
    return {"policy": nn.Sequential(*layers(1 + (rule == "sac")))} | {name: Critic(*layers(1)) for name in critics}


@pytest.mark.parametrize("rule", REPLAY_RULES)
def test_lazy_layers_have_equal_targets_and_are_saved_and_resumed(rule):
    def check(state):
        models = state.agent.bundle.models
        pairs = [(models[key], models[key[4:]]) for key in models if key.startswith("fix_")]
        assert pairs
        assert all(same_weights(*pair) for pair in pairs)

    def train(*tables, **more):
        torch.manual_seed(0)
        env = "CartPole-v1" if "q_learning" in rule else "Pendulum-v1"
        return fit(rule, lazy_models(rule), *tables, env=env, tau=0.1, epoch_size=8, **more).agent.bundle

    whole = train({"onStart": check})
    with pytest.raises(ZeroDivisionError):  # its last save is from the warm-up
        train({"onUpdate": lambda state: 1 / 0}, out="cut")
    assert same_weights(train(out="cut", resume=True), whole)


def test_lazy_layers_without_spaces_take_their_shapes_from_the_first_sample():
    agent = rl.Agent(rl.Bundle({"q": nn.LazyLinear(2)}), tiny("q_learning", alpha=0))
    s, no = torch.rand(3, 5), torch.zeros(3, dtype=torch.bool)
    agent.optimize({"s": s, "s_next": s, "a": no.long(), "r": no.float(), "terminated": no})
    assert same_weights(*agent.bundle.models.values())


class Odd(nn.Linear):
    """An integer parameter, a lazy layer that never runs, a cache, and a layer in another dtype."""

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.order, self.unused = nn.Parameter(torch.arange(8), requires_grad=False), nn.LazyLinear(1)
        self.low = nn.Linear(8, 8, dtype=torch.bfloat16)
        self.register_buffer("cache", None, persistent=False)

    def forward(self, s):
        self.cache = s.detach().clone()
        return self.low(super().forward(s)[:, self.order].bfloat16()).float()


class Checkpointed(nn.Linear):
    def forward(self, s):
        return checkpoint(super().forward, s, use_reentrant=True)


def tied():
    first, second = nn.Linear(8, 8), nn.Linear(8, 8)
    second.weight = first.weight
    return nn.Sequential(first, second, first)


FORMS = {
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(8, 8)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(8, 8)),
    "parametrized": lambda: parametrizations.weight_norm(nn.Linear(8, 8)),
    "spectral": lambda: parametrizations.spectral_norm(nn.Linear(8, 8)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(8, 8)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(8, 8), "weight", 0.5),
    "script": lambda: torch.jit.script(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))),
    "traced": lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(8, 8))),
    "compiled": lambda: torch.compile(nn.Linear(8, 8), backend="eager"),
    "parallel": lambda: nn.DataParallel(nn.Linear(8, 8)),
    "checkpointed": lambda: Checkpointed(8, 8),
    "tied": tied,
    "odd": lambda: Odd(8, 8),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_wrapped_or_reparametrized_layer_trains_resumes_and_loads(form):
    def models():
        torch.manual_seed(0)
        return {"q": nn.Sequential(nn.Linear(4, 8), FORMS[form](), nn.Linear(8, 2))}

    def outputs(agent, name="q"):
        return agent.bundle.eval().output(name, torch.linspace(-1, 1, 8).view(2, 4))

    train = partial(fit, "q_learning", tau=1.0)
    whole = train(models())
    with pytest.raises(ZeroDivisionError):
        train(models(), {"onUpdate": lambda state: 1 / (state.step - 7)}, out="cut")
    loaded = rl.load_agent(whole.out / "last.safetensors", rl.Bundle(models()))
    for other in (outputs(train(models(), out="cut", resume=True).agent), outputs(loaded), outputs(loaded, "fix_q")):
        assert torch.equal(outputs(whole.agent), other)
    assert not torch.equal(outputs(whole.agent), outputs(rl.Agent(rl.Bundle(models()), whole.opt)))


@pytest.mark.parametrize("wrap", [nn.DataParallel, partial(torch.compile, backend="eager")])
def test_a_checkpoint_of_a_wrapped_model_fits_the_bare_one(wrap):
    state = run_signs(model=wrap(model := nn.Linear(3, 2)))
    loaded = rl.load_agent(state.out / "last.safetensors", rl.Bundle({"policy": nn.Linear(3, 2)}))
    assert same_weights(loaded.bundle.models["policy"], model)


def test_a_model_that_cannot_be_copied_is_refused_by_name():
    (model := nn.Linear(2, 3)).lock = threading.Lock()
    with pytest.raises(BundleError, match="cannot copy the model Linear"):
        rl.make_agent(Match("discrete"), tiny("q_learning"), bundle=rl.Bundle({"q": model}))
