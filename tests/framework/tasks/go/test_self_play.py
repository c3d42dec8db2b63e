import math

import pytest
import torch

import framework as rl
from bundles import GameResult
from bundles.go.policy import DARKFOREST
from framework.cli import main
from tests.helpers import as_json, lines, same_weights

SMALL = {
    "game": "go",
    "board_size": 5,
    "num_forward_models": 4,
    "epoch_size": 64,
    "episodes": 4,
    "maxepoch": 3,
    "device": "cpu",
}


def test_games_with_no_result_do_not_count_toward_the_value():
    output, target = torch.tensor([0.5, 0.5, 0.9], requires_grad=True), torch.tensor([1, -1, math.nan])
    crit = GameResult(2)
    (loss := crit(output, target)).backward()
    assert (loss.item(), output.grad.tolist()) == (2 * (0.25 + 2.25) / 2, [-1, 3, 0])
    assert crit.metrics(output, target) == {"value": 1.25, "value_accuracy": 50}
    assert crit(output, torch.full([3], math.nan)) == 0


def test_the_value_head_is_trained_and_saved_beside_the_policy(go_run):
    agent = rl.load_agent(go_run, device="cpu")
    assert list(agent.bundle.models) == ["policy,value"]
    assert {"value", "value_accuracy", "1pi@1"} <= lines(go_run)[0]["test"].keys()
    assert -1 < agent.value(torch.zeros(30, 7, 7)) < 1


@pytest.mark.parametrize("rule", ["ppo", "policy_gradient", "actor_critic"])
def test_self_play_moves_the_policy(rule, go_run, capsys):
    state = rl.train(rl.parse_options([], init_from=go_run, optim=rule, **SMALL))
    start = rl.load_agent(go_run, device="cpu").bundle.models["policy,value"]
    assert not same_weights(start, state.agent.bundle.models["policy,value"])
    assert {"elo", "win_percent"} < state.test_errs.keys()
    assert "win_percent" in as_json(capsys, "evaluate", state.out)


def test_self_play_resumes_exactly_with_a_fresh_critic(go_flags, capsys):
    as_json(capsys, "train", *go_flags, "--out", "plain")

    def train(out, *tables):
        options = {"optim": "ppo", "init_from": "plain", "rollout_length": 8, "checkpoint_seconds": 1e-9}
        return rl.train(rl.parse_options(["--resume", "--out", out], **options, **SMALL), *tables).agent.bundle

    with pytest.raises(ZeroDivisionError):
        train("cut", {"onUpdate": lambda state: 1 / (state.step - 2)})
    assert same_weights(train("cut"), train("whole"))
    assert "fresh: value" in capsys.readouterr().out
    assert as_json(capsys, "match", "whole", "--opponent", "plain", "--games", 2)["games"] == 2


def test_self_play_learns_to_beat_a_random_start():
    sizes = {**SMALL, "num_forward_models": 32, "epoch_size": 12_000, "episodes": 64, "maxepoch": 1, "batchsize": 128}
    opt = rl.parse_options([], optim="ppo", model_name="resnet-1x16", alpha=0.003, komi=0.5, **sizes)
    assert rl.train(opt).test_errs["win_percent"] > 75


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env X", "ignores --env"),
        (f"--model_name {DARKFOREST}", "logit for the pass"),
    ],
)
def test_mistakes_are_named(flags, cause, capsys):
    assert main(["train", "--game", "go", "--optim", "ppo", *flags.split()]) == 2
    assert cause in capsys.readouterr().err
