"""The user's optimizers and schedulers, and the flags that shape an update."""

import signal
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn
from torch.optim import SGD, AdamW, lr_scheduler, swa_utils

import framework as rl
from tests.helpers import lines, same_weights, signs_agent
from tests.toy_data import A, S, fit, model, rows, trained
from tests.toy_envs import SYNCHRONOUS_RULES, Match, tiny

HALVING = partial(lr_scheduler.ExponentialLR, gamma=0.5)


def play(rule, *tables, optimizer=AdamW, scheduler=HALVING, **options):
    make = partial(Match, "discrete" if "q_" in rule else "box")
    agent = rl.make_agent(make(), tiny(rule, **options), optimizer=optimizer, scheduler=scheduler)
    return rl.run_rl(agent, [{"forward_model_generator": lambda *_: make()}, *tables])


@pytest.mark.parametrize("rule", SYNCHRONOUS_RULES)
def test_they_step_are_logged_and_resume_under_every_rule(rule):
    straight = play(rule, ema=0.9, out="straight")
    with pytest.raises(KeyboardInterrupt):
        play(
            rule,
            {"onUpdate": lambda state: state.step == 3 and signal.raise_signal(signal.SIGTERM)},
            ema=0.9,
            out="cut",
        )
    resumed = play(rule, ema=0.9, out="cut", resume=True)
    assert same_weights(resumed.agent.bundle, straight.agent.bundle)
    assert same_weights(rl.load_agent("cut").bundle, rl.load_agent("straight").bundle)
    steps = [own.scheduler.last_epoch for own in resumed.agent.optimizers.own]
    assert list(lines("cut")[-1]["lr"].values()) == [1e-3 * 0.5**count for count in steps]
    assert max(steps) > 0


@pytest.mark.parametrize("rule", ["a3c", "impala"])
def test_an_asynchronous_rule_uses_them_too(rule):
    assert 0 < max(play(rule, ema=0.5).agent.get_lr().values()) < 1e-3


def test_by_name_the_other_models_keep_the_flags():
    state = play("ddpg", optimizer={"q": partial(SGD, lr=0.25)}, scheduler=None, alpha=0.125)
    assert state.agent.get_lr() == {"policy": 0.125, "q": 0.25}


def test_an_optimizer_object_keeps_its_groups_and_steps_once_for_all_its_models():
    models = {"policy": nn.Linear(1, 1), "value": nn.Linear(1, 1)}
    optimizer = SGD([{"params": each.parameters(), "lr": lr} for each, lr in zip(models.values(), (1, 4), strict=True)])
    agent = rl.Agent(rl.Bundle(models), rl.parse_options([]), optimizer=optimizer, scheduler=HALVING(optimizer))
    before = [each.bias.item() for each in models.values()]
    agent.update(sum(each.bias.sum() for each in models.values()))
    assert [each.bias.item() for each in models.values()] == pytest.approx([before[0] - 1, before[1] - 4])
    agent.reduce_lr(2)
    assert (agent.get_lr("policy"), [group["lr"] for group in optimizer.param_groups]) == (0.25, [0.25, 1])


def test_flags_reach_a_class_and_are_never_dropped_in_silence():
    agent = fit(rows(), optimizer=SGD, alpha=0.5, momentum=0.25).agent
    assert [(own.rate, own.optimizer.defaults["momentum"]) for own in agent.optimizers.own] == [(0.5, 0.25)]
    with pytest.warns(UserWarning, match="--weight_decay is unused"):
        fit(rows(), optimizer=lambda weights: SGD(weights), weight_decay=0.1)


def test_a_plateau_scheduler_steps_after_each_test_pass():
    plateau = partial(lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=0, threshold=1e9, threshold_mode="abs")
    fit(rows(), rows(), scheduler=plateau, batchsize=8, out="run")
    assert [line["lr"]["policy"] for line in lines("run")] == [1e-3, 5e-4, 2.5e-4]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"optimizer": torch.optim.LBFGS}, "needs a closure"),
        ({"optimizer": "adamw"}, "takes a function"),
        ({"optimizer": SGD(nn.Linear(1, 1).parameters())}, "none of the weights"),
        ({"scheduler": HALVING, "schedule": "cosine"}, "both set the learning rate"),
        ({"scheduler": lr_scheduler.ReduceLROnPlateau, "loss": "accuracy"}, "mode='max'"),
    ],
)
def test_what_cannot_work_is_refused(given, cause):
    with pytest.raises(rl.UsageError, match=cause):
        fit(rows(), rows(), **given)


def test_an_optimizer_in_the_wrong_place_or_on_resuming_is_named():
    with pytest.raises(rl.UsageError, match=r"rl.Agent\(..., optimizer=\)"):
        rl.parse_options([], optimizer=AdamW)
    with pytest.raises(rl.UsageError, match="as optimizer="):
        signs_agent(optim=AdamW)
    fit(rows(), optimizer=AdamW, out="run")
    with pytest.raises(rl.UsageError, match=r"saved with AdamW .* now it has SGD"):
        fit(rows(), optimizer=SGD, out="run", resume=True)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_an_earlier_backward_counts(accumulate):
    agent = signs_agent(optimizer="sgd", alpha=1.0, accumulate=accumulate)
    bias = agent.bundle.models["policy"].bias
    expected = bias.detach() - 3
    for _ in range(accumulate):
        bias.sum().backward()
        agent.update(2 * bias.sum())
    torch.testing.assert_close(bias.detach(), expected)


def test_the_average_is_torchs_and_is_what_is_tested_and_kept():
    average = swa_utils.AveragedModel(model(), multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    table = {"onUpdate": lambda state: average.update_parameters(trained(state))}
    state = fit(rows(), rows(), table, ema=0.8, batchsize=8, alpha=0.02, keep_every=3)
    assert same_weights(trained(state), trained(fit(rows(), rows(), batchsize=8, alpha=0.02)))
    assert state.test_errs["policy"] == pytest.approx(nn.functional.cross_entropy(average.eval()(S), A).item())
    for name in ("best", "last", "epoch-0003"):
        rl.load_agent(state.out / f"{name}.safetensors", rl.Bundle(loaded := model()))
        assert same_weights(loaded, average.module)


def test_patience_counts_test_passes_across_a_resume():
    assert fit(rows(), rows(), alpha=0.0, patience=2, test_every=2, maxepoch=4, out="run").epoch == 4
    assert fit(rows(), rows(), out="run", resume=True, maxepoch=99).epoch == 6


def test_bfloat16_is_autocast_for_any_model():
    expected = model(0)
    agent = signs_agent(deepcopy(expected), optimizer="sgd", alpha=1.0, bfloat16=True)
    agent.optimize({"s": S, "a": A})
    with torch.autocast("cpu", torch.bfloat16):
        nn.functional.cross_entropy(expected(S), A).backward()
    SGD(expected.parameters(), 1.0).step()
    assert same_weights(agent.bundle.models["policy"], expected)
    assert not same_weights(*(play("sac", bfloat16=low).agent.bundle for low in (True, False)))
