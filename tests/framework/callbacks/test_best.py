import math
from pathlib import Path

import pytest
import torch
from torch import nn

import framework as rl
from tests.helpers import Signs, lines, run_signs


def rising(name):
    return {"onForward": lambda state: state.log(name, state.epoch)}


@pytest.mark.parametrize("name", ["kl_divergence", "terrain_iou", "loss_drop", "recall_loss", "fid", "score"])
def test_an_unknown_direction_is_asked_for_before_training(name):
    with pytest.raises(rl.UsageError, match="--maximize or --no-maximize"):
        run_signs(rising(name), {"onUpdate": lambda state: 1 / 0}, loss=name)
    assert [run_signs(rising(name), loss=name, maximize=way).best for way in (True, False)] == [2, 1]


@pytest.mark.parametrize(("name", "best"), [("f1", 2), ("val_accuracy", 2), ("RMSE", 1), ("val_wer", 1)])
def test_a_standard_name_has_its_direction(name, best):
    assert run_signs(rising(name), loss=name).best == best


def test_a_metric_that_declares_its_direction_is_believed(capsys):
    def metric(output, target):
        return 1

    metric.higher_is_better = False
    opt = rl.parse_options([], loss="f1", batchsize=4, epoch_size=4, epoch_size_test=4, maxepoch=1)
    agent = rl.Agent(rl.Bundle(nn.Linear(3, 2), nn.CrossEntropyLoss(), metrics={"f1": metric}), opt)
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Signs()})
    assert "the lowest test f1" in capsys.readouterr().out


def test_the_loss_that_a_rule_minimizes_is_known_by_its_value():
    def rule(first):
        def update(agent, sample):
            loss = nn.functional.cross_entropy(agent.bundle.output("policy", sample["s"]), sample["a"])
            agent.update(loss)
            return {"mine": first(loss)}

        return update

    state = run_signs(optim=rule(torch.Tensor.item), out="run")
    assert state.best == min(line["test"]["mine"] for line in lines("run"))
    with pytest.raises(rl.UsageError, match="--maximize"):
        run_signs({"onForward": lambda state: 1 / 0}, optim=rule(torch.neg))


def test_a_metric_that_is_always_nan_is_no_success():
    with pytest.raises(rl.UsageError, match="NaN in every evaluation"):
        run_signs({"onForward": lambda state: state.log("f1", math.nan)}, loss="f1", out="run")
    assert Path("run/last.safetensors").exists()
    late = {"onForward": lambda state: state.log("f1", 0.5 if state.epoch == 2 else math.nan)}
    assert run_signs(late, loss="f1").best == 0.5


@pytest.mark.parametrize("callback", ["checkpoint_filename", "tune_lr", "print", "onAdditionalTest", "onEndEpoch"])
def test_an_exception_at_the_end_of_an_epoch_keeps_its_metrics(callback):
    with pytest.raises(ZeroDivisionError):
        run_signs({callback: lambda *_: 1 / 0}, out="run")
    assert [(line["epoch"], list(line["test"])) for line in lines("run")] == [(1, ["policy", "accuracy"])]
    run_signs(out="run", resume=True)
    assert [line["epoch"] for line in lines("run")] == [1, 2]
