"""What a loop written by hand calls on optimizers, samplers and data sets."""

import signal

import pytest
import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset

import framework as rl
from tests.helpers import run_signs, same_weights

X = torch.randn(24, 3, generator=torch.Generator().manual_seed(0))
LOADER = DataLoader(TensorDataset(X, X[:, :1] * 2), 4)


class Shifting(torch.optim.SGD):
    """Like a schedule-free optimizer: it steps only in train mode, starts in the other, and its `eval` rounds."""

    def __init__(self, parameters):
        super().__init__(parameters, lr=0.1)
        self.param_groups[0]["trains"] = False

    @torch.no_grad()
    def switch(self, trains):
        group = self.param_groups[0]
        if group["trains"] != trains and group.get("has_stepped"):
            for weight in group["params"]:
                weight.add_(-0.3 if trains else 0.3)
        group["trains"] = trains

    def train(self):
        self.switch(True)

    def eval(self):
        self.switch(False)

    def step(self, closure=None):
        assert self.param_groups[0]["trains"]
        self.param_groups[0]["has_stepped"] = True
        super().step()


def fit(*tables, **options):
    opt = rl.parse_options([], maxepoch=2, **options)
    agent = rl.Agent(rl.Bundle(nn.Linear(3, 1), nn.MSELoss()), opt, optimizer=Shifting)
    return rl.run_rl(agent, [{"forward_model_generator": lambda *_: LOADER}, *tables])


def test_the_weights_of_eval_are_tested_saved_and_left_in_the_model():
    torch.manual_seed(0)
    optimizer = Shifting((model := nn.Linear(3, 1)).parameters())
    optimizer.train()
    for s, a in [*LOADER] * 2:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(s), a).backward()
        optimizer.step()
    optimizer.eval()
    state = fit()
    saved = rl.load_agent(state.out / "last.safetensors", rl.Bundle(nn.Linear(3, 1)))
    assert all(same_weights(agent.bundle.models["policy"], model) for agent in (state.agent, saved))
    assert state.test_errs["policy"] == pytest.approx(nn.functional.mse_loss(model(X), X[:, :1] * 2).item())
    state.agent.optimize({"s": X, "a": X[:, :1]})


@pytest.mark.parametrize(("callback", "step"), [("onUpdate", 3), ("onForward", 6)])
@pytest.mark.parametrize("ema", [None, 0.5])
def test_such_a_run_resumes_to_the_same_bits(callback, step, ema):
    with pytest.raises(KeyboardInterrupt):
        fit({callback: lambda state: state.step == step and signal.raise_signal(signal.SIGINT)}, out="cut", ema=ema)
    assert same_weights(fit(out="cut", resume=True, ema=ema).agent.bundle, fit(ema=ema).agent.bundle)


class Settings(dict):
    __getattr__ = dict.__getitem__


class ByEpoch(Dataset):
    def __init__(self):
        self.epoch, self.settings = -1, Settings()

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return torch.tensor([float(self.epoch)]), torch.zeros(1)


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_set_epoch_reaches_inner_data_sets_and_their_copies_in_workers(workers):
    seen = []
    loader = DataLoader(Subset(ConcatDataset([ByEpoch() for _ in range(70)]), [0, 69]), 2, **workers)
    agent = rl.Agent(rl.Bundle(nn.Linear(1, 1), nn.MSELoss()), rl.parse_options([], maxepoch=3))
    look = {"onUpdate": lambda state: seen.append(state.sample["s"].flatten().tolist())}
    rl.run_rl(agent, [{"forward_model_generator": lambda _, partition: {"train": loader}[partition]}, look])
    assert seen == [[0, 0], [1, 1], [2, 2]]


def test_a_layer_that_no_optimizer_knows_is_refused():
    def replace(state):
        state.agent.bundle.models["policy"][0] = nn.Linear(3, 2)

    with pytest.raises(rl.UsageError, match="reset_optimizer"):
        run_signs({"onEndEpoch": replace}, model=nn.Sequential(nn.Linear(3, 2)))
    reset = {"onEndEpoch": lambda state: state.agent.reset_optimizer()}
    assert run_signs({"onEndEpoch": replace}, reset, model=nn.Sequential(nn.Linear(3, 2))).epoch == 2
