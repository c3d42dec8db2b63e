"""A user's code under --compile gives its eager result: from a replay if it can, and else with one line of reason."""

import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from framework.io import clock
from tests.helpers import run_signs, signs_agent

CALLS = 0


def loss_of(agent, sample):
    return nn.functional.cross_entropy(agent.bundle.output("policy", sample["s"]), sample["a"])


def weighted(weight):
    def rule(agent, sample):
        agent.update(loss := loss_of(agent, sample) * weight(agent, sample))
        return {"loss": loss}

    return rule


def counting_in_a_closure():
    count = 0

    def weight(agent, sample):
        nonlocal count
        count += 1
        return count

    return weight


def counting_in_a_global():
    def weight(agent, sample):
        global CALLS
        CALLS += 1
        return CALLS

    globals()["CALLS"] = 0
    return weight


def appending():
    seen = []
    return lambda agent, sample: seen.append(1) or len(seen)


def on_the_agent():
    def weight(agent, sample):
        agent.calls = getattr(agent, "calls", 0) + 1
        return agent.calls

    return weight


class Counter:
    count = 0

    def __call__(self, agent, sample):
        self.count += 1
        return self.count


def keeping_a_tensor():
    kept = SimpleNamespace(mean=torch.ones(()))

    def weight(agent, sample):
        kept.mean = 0.9 * kept.mean + sample["s"].abs().mean()
        return kept.mean

    return weight


def setting_an_option(agent, sample):
    agent.opt.minlr = agent.opt.minlr + 0.5
    return agent.opt.minlr


def clamping(agent, sample):
    for weight in agent.bundle.parameters():
        weight.data = weight.data.clamp(-0.1, 0.1)
    return 1


def stepping_its_own():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])
    return lambda agent, sample: optimizer.step() or 1


REFUSED = {
    "reads the value": lambda: lambda agent, sample: sample["s"].abs().mean().item(),
    "value of a tensor": lambda: lambda agent, sample: 2 if sample["s"].sum() > 0 else 1,
    "numpy()": lambda: lambda agent, sample: float(sample["s"].numpy().std()),
    "depends on the values": lambda: lambda agent, sample: sample["s"][sample["s"] > 0].sum(),
    "Python state: count": counting_in_a_closure,
    "Python state: CALLS": counting_in_a_global,
    "Python state: seen": appending,
    "attribute of Agent": on_the_agent,
    "attribute of Counter": Counter,
    "Python state: mean": keeping_a_tensor,
    "Python's random": lambda: random.seed(0) or (lambda agent, sample: random.random()),
    "random": lambda: np.random.seed(0) or (lambda agent, sample: np.random.rand()),
    "cannot be seen": lambda: lambda agent, sample, counter=itertools.count(1): next(counter),  # noqa: B008
    "learning rate": lambda: lambda agent, sample: agent.set_lr(agent.get_lr("policy") / 2) or 1,
    "assigns to a tensor's .data": lambda: clamping,
    "torch.stack would do": lambda: lambda agent, sample: torch.tensor([1, sample["s"][0, 0].abs()]).sum(),
    "item()": lambda: lambda agent, sample: torch.Tensor([sample["s"][0, 0].abs()]).sum(),
    "a SGD, whose changes": stepping_its_own,
    "DataLoaderIter": lambda: lambda agent, sample, rows=iter(DataLoader(range(1, 99))): next(rows).sum(),  # noqa: B008
    "sets an option": lambda: setting_an_option,
}


def weights_after(rule, compiled, between=None, model=None):
    torch.manual_seed(0)
    agent = signs_agent(model and model(), rule, compile=compiled, alpha=0.01)
    for number in range(12):
        agent.optimize({"s": torch.randn(8, 3), "a": torch.randint(2, (8,))})
        if between:
            between(agent, number)
    return dict(agent.bundle.state_dict())


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_captured_runs_eagerly_and_says_why(reason, graphs, capsys):
    ours, theirs = (weights_after(weighted(REFUSED[reason]()), compiled) for compiled in (True, False))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    (line,) = capsys.readouterr().out.splitlines()
    assert "your update rule runs eagerly, because" in line
    assert reason in line


def test_a_rule_with_its_own_tensors_noise_and_options_is_replayed(graphs, capsys):
    def make():
        mean = torch.ones(())

        def weight(agent, sample):
            mean.lerp_(sample["s"].abs().mean(), 0.1)
            return mean * torch.tensor([1.0, 2.0]).sum() * (1 + agent.opt.minlr) * torch.rand(()) * math.sqrt(2)

        return weighted(weight)

    def between(agent, number):
        agent.opt.minlr = np.float64(number / 10)

    torch.testing.assert_close(*(weights_after(make(), compiled, between) for compiled in (True, False)))
    assert len(graphs) == 1
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("every", "count"), [(6, 2), (1, 4)])
def test_a_number_that_a_callback_changes_is_followed(every, count, graphs, capsys):
    def result(compiled):
        shared = {"weight": 1.0}

        def between(agent, number):
            shared["weight"] = 1.0 + (number + 1) // every

        return weights_after(weighted(lambda agent, sample: shared["weight"]), compiled, between)

    torch.testing.assert_close(result(True), result(False))
    assert len(graphs) == count
    assert ("keeps changing" in capsys.readouterr().out) == (every == 1)


def test_an_option_that_changes_in_place_is_followed(graphs):
    def between(agent, number):
        vars(agent.opt).setdefault("weights", [1.0])[0] = 1.0 + (number > 5)

    rule = weighted(lambda agent, sample: getattr(agent.opt, "weights", [1.0])[0])
    torch.testing.assert_close(*(weights_after(rule, compiled, between) for compiled in (True, False)))
    assert len(graphs) == 2


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self._scale = nn.Linear(3, 2), 1.0

    def forward(self, s):
        return self.layer(s) * self._scale


def test_a_models_attribute_is_followed(graphs):
    def between(agent, number):
        agent.bundle.models["policy"]._scale = 1.0 + (number > 5)

    torch.testing.assert_close(*(weights_after(None, compiled, between, Scaled) for compiled in (True, False)))
    assert len(graphs) == 2


def add_a_hook(agent):
    agent.bundle.models["policy"].weight.register_hook(torch.neg)


def replace_the_rule(agent):
    agent.optim = weighted(lambda agent, sample: -1)


@pytest.mark.parametrize("change", [add_a_hook, replace_the_rule])
def test_a_later_hook_or_rule_takes_effect(change, graphs):
    rule, between = weighted(lambda agent, sample: 1), lambda agent, number: number == 5 and change(agent)
    torch.testing.assert_close(*(weights_after(rule, compiled, between) for compiled in (True, False)))


def test_a_batch_gets_its_gradient(graphs):
    s = torch.randn(8, 3, requires_grad=True)
    signs_agent(optim=lambda agent, sample: loss_of(agent, sample).backward(), compile=True).optimize(
        {"s": s, "a": torch.zeros(8, dtype=torch.long)}
    )
    assert s.grad.any()


def test_a_fault_in_the_rule_is_raised_as_it_is_eagerly(graphs):
    with pytest.raises(KeyError, match="missing"):
        weights_after(weighted(lambda agent, sample: sample["missing"]), True)


def test_only_shapes_that_recur_are_compiled(graphs, capsys):
    agent = signs_agent(compile=True)
    for size in [8, 8, 5, 8, 6, 6, 6, *range(10, 90)]:
        agent.optimize({"s": torch.randn(size, 3), "a": torch.randint(2, (size,))})
    assert len(graphs) == 2
    assert capsys.readouterr().out.count("too many shapes") == 1


def test_compiling_does_not_count_against_the_budget(monkeypatch):
    from numba import njit

    now = [0.0]

    def wait(*_):
        now[0] += 100

    class Slow:
        """Numba asks for its type while it compiles."""

        @property
        def _numba_type_(self):
            from numba import int64

            wait()
            return int64

    def on_update(state):
        with clock.stopped():
            wait()
        with pytest.raises(Exception, match=r"Slow|pyobject|int"):
            njit(lambda: slow)()
        now[0] += 1

    slow = Slow()
    monkeypatch.setattr(clock, "perf_counter", lambda: now[0])
    monkeypatch.setattr(clock, "_STOPS", clock._Stops())
    state = run_signs({"onUpdate": on_update}, max_seconds=3)
    assert (state.step, state.seconds) == (3, 3)
    assert now[0] >= 600
