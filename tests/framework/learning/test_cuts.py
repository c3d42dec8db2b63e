"""A result does not depend on how the data is cut into batches, or among ranks."""

import itertools
import json
import math
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import framework as rl
from bundles import GameResult
from framework.learning.sequences import over_all
from tests.framework.learning import cuts
from tests.framework.learning.cuts import CUTS, LOSSES, ROWS, WHOLE, X, Y, outcome
from tests.helpers import python


@cache
def whole(loss):
    return pytest.approx(outcome(loss, WHOLE), rel=1e-4, abs=1e-5)


@st.composite
def any_cut(draw):
    order = draw(st.permutations(range(ROWS)))
    edges = [0, *sorted(draw(st.sets(st.integers(1, ROWS - 1), min_size=1))), ROWS]
    return [order[start:stop] for start, stop in itertools.pairwise(edges)]


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=4)
@given(batches=any_cut())
def test_any_cut_gives_the_step_and_the_metrics_of_one_batch(loss, batches):
    assert outcome(loss, batches) == whole(loss)


@pytest.mark.parametrize("loss", [name for name in LOSSES if name not in ("compiled", "mean and sum")])
def test_one_batch_gives_what_torch_gives(loss):
    torch.manual_seed(0)
    model = nn.Conv1d(3, 4, 1)
    (value := LOSSES[loss](model(X), Y)).backward()
    found = outcome(loss, WHOLE)
    assert found["policy"] == pytest.approx(value.item() / (ROWS if loss in ("summed", "halved sum") else 1))
    assert found["weight 0"] == pytest.approx((model.weight - 0.1 * model.weight.grad)[0, 0, 0].item())
    assert (found["input"], found["label"]) == pytest.approx((X.mean().item(), Y[Y >= 0].float().mean().item()))


@pytest.mark.parametrize("loss", ["ignored", "masked", "summed", "two terms"])
def test_so_does_a_compiled_run(loss, graphs, capsys):
    assert outcome(loss, [[row] for row in range(ROWS)][::-1], compile=True) == whole(loss)
    assert graphs
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.long
def test_so_do_two_ranks():
    done = python(cuts.__file__, 2, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "eagerly" not in done.stdout
    for name, found in json.loads(Path("found.json").read_text()).items():
        assert found == whole(name.partition(",")[0]), name


def fit(bundle, loader, table=None, optim=None, **options):
    opt = rl.parse_options([], **{"maxepoch": 1, **options})
    agent = rl.Agent(bundle, opt, optim, optimizer=lambda parameters: torch.optim.SGD(parameters, lr=0.1))
    state = rl.run_rl(agent, {"forward_model_generator": lambda *_: loader, **(table or {})})
    return [*nn.utils.parameters_to_vector(bundle.parameters()).tolist(), *state.test_errs.values()]


class TwoHeads(nn.Linear):
    def forward(self, s):
        output = super().forward(s)
        return output[:, :2], output[:, 2]


def test_each_criterion_counts_its_own_targets():
    results = torch.tensor([1.0, *[math.nan] * 7, -1, 1, -1, -1, math.nan])
    rows = [{"s": X[row, 0], "a": row % 2, "value": results[row]} for row in range(ROWS)]

    def cut(size):
        torch.manual_seed(0)
        crits = {"policy": nn.CrossEntropyLoss(), "value": GameResult(0.5)}
        bundle = rl.Bundle({"policy,value": TwoHeads(6, 3)}, crits)
        return fit(bundle, DataLoader(rows, size), accumulate=-(-ROWS // size))

    assert cut(4) == pytest.approx(cut(ROWS), abs=1e-5)


def test_an_update_rule_says_what_it_has_counted():
    def rule(agent, sample):
        count = (sample["a"] >= 0).sum()
        loss = F.cross_entropy(agent.bundle.output("policy", sample["s"]), sample["a"])
        agent.update(loss, weight=count)
        return {"loss": (loss, count)}

    def cut(batches):
        torch.manual_seed(0)
        loader = DataLoader(TensorDataset(X, Y), batch_sampler=batches)
        return fit(rl.Bundle(nn.Conv1d(3, 4, 1)), loader, optim=rule, accumulate=len(batches))

    assert cut(CUTS["uneven"]) == pytest.approx(cut(WHOLE), abs=1e-5)


@pytest.mark.parametrize("loss", ["ignored", "weighted", "masked", "picked"])
def test_a_batch_without_labels_neither_stops_a_run_nor_moves_the_weights(loss):
    def on(batches):
        torch.manual_seed(0)
        return fit(rl.Bundle(nn.Conv1d(3, 4, 1), LOSSES[loss]), DataLoader(TensorDataset(X, Y), batch_sampler=batches))

    assert on([[0, 1], [2, 3], [9]]) == pytest.approx(on([[2, 3]]))


def test_a_metric_function_gets_no_padding_of_ours():
    short, long = (torch.ones(2, 1, 1), torch.zeros(2, 1)), (torch.full((1, 1, 4), 4.0), torch.zeros(1, 4))
    assert over_all(lambda output, target: (output[:, 0] - target).abs().mean(), [short, long]) == (2 + 16) / 6
    assert over_all(lambda output, target: target.numel(), [short, long]) == 6
    assert over_all(lambda output, target: output.mean((1, 2)).mean(), [short, long]) == (1 + 1 + 4) / 3


def test_a_metric_of_whole_sequences_gets_them_whole():
    def all_right(output, target):
        return ((output == target) | (target == -100)).all(1).float().mean()

    short = torch.tensor([[1, 1], [1, 0]]), torch.tensor([[1, 1], [1, 1]])
    for last in (1, -100):
        long = torch.tensor([[1, 1, 1]]), torch.tensor([[1, 1, last]])
        assert over_all(all_right, [short, long]) == pytest.approx(2 / 3)


def test_a_run_that_ends_before_its_first_step_is_no_success():
    with pytest.raises(rl.UsageError, match="before the first step of --accumulate 3"):
        fit(rl.Bundle(nn.Conv1d(3, 4, 1), LOSSES["ignored"]), DataLoader(TensorDataset(X, Y), 8), accumulate=3)


def test_a_criterion_sees_each_batch_once():
    class Counting(nn.Module):
        rows = 0

        def forward(self, output, target):
            self.rows += len(output)
            return output.square().sum()

    fit(rl.Bundle(nn.Conv1d(3, 4, 1), crit := Counting()), DataLoader(TensorDataset(X, Y), 4))
    assert crit.rows == 2 * ROWS
