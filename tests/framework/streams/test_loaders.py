"""A torch Dataset or DataLoader trains as it does in a loop written by hand."""

import os
import signal
from functools import partial

import datasets
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler
from torchdata.stateful_dataloader import StatefulDataLoader
from torchmetrics.classification import MulticlassAUROC

import framework as rl
from bundles import BundleError
from forward_models import ForwardModelError, IndexedDataset
from tests.helpers import lines, same_weights
from tests.killable import CONTEXT
from tests.toy_data import OWN, A, Noisy, S, Streamed, fit, model, noisy_loader, one_cycle, rows, signalled_run, trained

METRICS = {"f1": lambda output, target: f1_score(target, output.argmax(1)), "auc": MulticlassAUROC(2)}


def by_hand(make_loader):
    """Two batches to a step, each counting for its rows."""
    loader, network, sizes = make_loader(), model(), []
    scheduler = one_cycle(optimizer := torch.optim.AdamW(network.parameters()))
    for _ in range(3):
        for s, a in loader:
            sizes.append(torch.tensor(float(len(a))))
            (nn.functional.cross_entropy(network(s), a) * (sizes[-1] / (2 * sizes[0]))).backward()
            if len(sizes) == 2:
                for weight in network.parameters():
                    weight.grad *= 2 * sizes[0] / sum(sizes)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
                sizes = []
    return network


def stop_at(step, callback="onUpdate"):
    return {callback: lambda state: state.step == step and signal.raise_signal(signal.SIGTERM)}


LOADERS = {
    "plain": noisy_loader,
    "workers": partial(noisy_loader, num_workers=2),
    "generator": lambda: noisy_loader(generator=torch.Generator().manual_seed(1)),
    "weighted": lambda: DataLoader(Noisy(), 8, sampler=WeightedRandomSampler(1 + A, 53)),
    "persistent": lambda: DataLoader(rows(), 8, shuffle=True, num_workers=1, persistent_workers=True),
    "iterable": lambda: DataLoader(Streamed(), 8),
    "stateful": lambda: StatefulDataLoader(Noisy(), 8, shuffle=True, generator=torch.Generator().manual_seed(1)),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_the_weights_are_those_of_a_hand_written_loop_however_often_it_is_stopped(kind):
    run = partial(fit, metrics=METRICS, **OWN)
    straight = run(LOADERS[kind](), Noisy(), out="straight")
    for stop in (stop_at(3), stop_at(7), stop_at(11), stop_at(14, "onForward"), stop_at(14, "onEndEpoch")):
        with pytest.raises(KeyboardInterrupt):
            run(LOADERS[kind](), Noisy(), stop, out="cut", resume=True)
    resumed, expected = run(LOADERS[kind](), Noisy(), out="cut", resume=True), by_hand(LOADERS[kind])
    assert (same_weights(trained(straight), expected), same_weights(trained(resumed), expected)) == (True, True)
    assert [line | {"seconds": 0} for line in lines("cut")] == [line | {"seconds": 0} for line in lines("straight")]


@pytest.mark.parametrize(("number", "saved"), [(signal.SIGKILL, 9), (signal.SIGTERM, 10)])
@pytest.mark.slow
def test_a_run_whose_processes_are_all_killed_resumes_to_the_same_bits(capsys, number, saved):
    (process := CONTEXT.Process(target=signalled_run, args=(os.getcwd(), number))).start()
    process.join()
    state = fit(noisy_loader(num_workers=2), rows(), out="run", resume=True, **OWN)
    assert f"after {saved} updates" in capsys.readouterr().out
    assert same_weights(trained(state), by_hand(LOADERS["workers"]))


def test_a_data_set_with_a_state_is_not_read_again():
    read = []

    def stream():
        items = datasets.Dataset.from_dict({"x": S.tolist(), "label": A.tolist()}).to_iterable_dataset(4)
        return items.map(lambda item: read.append(1) or item)

    straight = fit(stream(), batchsize=8, maxepoch=1)
    with pytest.raises(KeyboardInterrupt):
        fit(stream(), None, stop_at(5), batchsize=8, maxepoch=1, out="run")
    read.clear()
    assert same_weights(trained(fit(stream(), out="run", resume=True, maxepoch=1)), trained(straight))
    assert len(read) < 30


def test_a_loader_that_cannot_resume_exactly_says_so_at_the_start(capsys):
    fit(noisy_loader(num_workers=1, persistent_workers=True), maxepoch=1)
    assert "not repeat exactly: persistent_workers" in capsys.readouterr().out.partition("epoch 1")[0]


@pytest.mark.parametrize("data", [rows(), TensorDataset(S, A), Streamed(), DataLoader(rows(), 5)])
def test_an_epoch_is_a_pass_and_the_defaults_are_neutral(data):
    state = fit(data, TensorDataset(S.repeat(300, 1), A.repeat(300)), maxepoch=2, out="run")
    assert [(line["samples"], line["lr"]) for line in lines("run")] == [(n, {"policy": 1e-3}) for n in (53, 106)]
    assert (state.opt.optimizer, state.opt.schedule, state.t) == ("adam", "constant", 249)


def test_chosen_sizes_and_rates_hold():
    state = fit(rows(), rows(), batchsize=10, epoch_size=30, epoch_size_test=25, alpha=0.008, out="run")
    assert [line["samples"] for line in lines("run")] == [30, 63, 93]
    assert (state.t, state.agent.get_lr("policy")) == (2, 0.008)


def test_a_scripts_own_records_have_the_defaults_of_a_loader():
    IndexedDataset.write("points", ({"s": np.float32([n, 1, 2]), "a": n % 2} for n in range(100)))
    agent = rl.Agent(rl.Bundle(nn.Linear(3, 2), nn.CrossEntropyLoss()), opt := rl.parse_options([]))
    assert (opt.optimizer, opt.alpha, opt.schedule, opt.maxepoch, opt.epoch_size) == ("adam", 1e-3, "constant", 4, None)
    rl.run_rl(agent, {"forward_model_generator": lambda *_: IndexedDataset(["points"])})
    assert opt.epoch_size == 100


def test_without_a_test_set_the_best_checkpoint_is_the_latest():
    agent = rl.Agent(rl.Bundle({"net": model()}, nn.CrossEntropyLoss()), rl.parse_options([], alpha=1.0))
    state = rl.run_rl(agent, {"forward_model_generator": lambda _, partition: {"train": rows()}[partition]})
    loaded = rl.load_agent(state.out, rl.Bundle({"net": model()}))
    assert (state.test_errs, same_weights(loaded.bundle, agent.bundle)) == ({}, True)
    assert torch.equal(loaded.predict(S), agent.bundle.eval().output("net", S).argmax(1))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 2)

    def forward(self, tokens, mask, unused=None):
        return {"logits": (self.table(tokens) * mask[..., None]).sum(1)}


@pytest.mark.parametrize("form", ["dict", "triple", "pair"])
def test_several_inputs_of_varying_length(form):
    def collate(items):
        tokens = nn.utils.rnn.pad_sequence([torch.tensor(item["words"]) for item in items], batch_first=True)
        inputs, labels = {"mask": tokens > 0, "tokens": tokens}, torch.tensor([item["label"] for item in items])
        forms = {"triple": (tokens, tokens > 0, labels), "pair": (inputs, labels)}
        return forms.get(form, inputs | {"labels": labels, "id": ["x"] * len(items)})

    data = datasets.Dataset.from_list([{"words": [1 + n % 2] * (1 + n % 5), "label": n % 2} for n in range(40)])
    loader = DataLoader(data, 3, collate_fn=collate)
    state = fit(loader, loader, make=Words, alpha=0.1)
    assert state.test_errs["accuracy"] == 100
    loaded = rl.load_agent(state.out, rl.Bundle({"policy": Words()}))
    assert loaded.predict({"tokens": torch.tensor([[1], [2]]), "mask": torch.ones(2, 1)}).tolist() == [0, 1]


def test_a_hugging_face_data_set_as_it_comes():
    data = datasets.Dataset.from_dict({"pixels": S.tolist(), "label": A.tolist(), "name": ["x"] * 53})
    assert same_weights(trained(fit(data)), trained(fit(rows())))


def test_metrics_are_of_the_whole_pass():
    metrics = METRICS | {"each": MulticlassAUROC(2, average=None)}
    state = fit(rows(), DataLoader(rows(), 5), metrics=metrics, alpha=0.1, loss="f1", out="run")
    output = trained(state).eval()(S).detach()
    expected = {"f1": f1_score(A, output.argmax(1)), "auc": MulticlassAUROC(2)(output, A).item()}
    assert {name: state.test_errs[name] for name in expected} == pytest.approx(expected)
    assert {"f1", "auc", "each_0", "each_1"} <= state.errs.keys()
    assert state.best == max(line["test"]["f1"] for line in lines("run"))


class Once(Streamed):
    def __init__(self):
        self.items = iter(rows())

    def __iter__(self):
        return self.items


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "no samples"),
        (DataLoader(rows(), 64, drop_last=True), "no batches"),
        (Once(), "a second time"),
        ([{"x": S[0], "class": 1}], "no target among x, class"),
        ([{"x": S[0], "row": 0, "label": 1}], "the batch has x, row"),
    ],
)
def test_data_that_cannot_be_used_is_refused_by_name(data, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        fit(data)
    assert isinstance(caught.value, rl.UsageError | ForwardModelError | BundleError)


def test_other_data_is_refused_on_resuming():
    fit(rows(), out="run")
    with pytest.raises(rl.UsageError, match="has changed"):
        fit(rows()[1:], out="run", resume=True, maxepoch=4)


def test_a_float64_model_is_refused_by_name():
    with pytest.raises(rl.UsageError, match="float64"):
        fit(rows(), make=lambda: model().double())
