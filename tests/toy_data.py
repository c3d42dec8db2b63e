import os
import random

import numpy as np
import psutil
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

import framework as rl

S = torch.randn(53, 3, generator=torch.Generator().manual_seed(0))
A = (S[:, 0] + S[:, 1] ** 2 > 1.2).long()


class Noisy(Dataset):
    """Its augmentation draws on every global generator, and on one of its own."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def __len__(self):
        return len(S)

    def __getitem__(self, row):
        return S[row] + 0.1 * (torch.rand(3) + random.random() + np.random.random() + self.random.random()), A[row]


class Streamed(IterableDataset):
    def __iter__(self):
        return iter(zip(S, A, strict=True))


def rows():
    return list(zip(S, A, strict=True))


def noisy_loader(**more):
    return DataLoader(Noisy(), 8, shuffle=True, **more)


def model(dropout=0.2):
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(dropout), nn.Linear(8, 2))


def one_cycle(optimizer):
    return torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=12)


def fit(train, test=None, *tables, make=model, metrics=None, optimizer=None, scheduler=None, **options):
    opt = rl.parse_options([], **{"maxepoch": 3, "device": "cpu", **options})
    bundle = rl.Bundle(make(), nn.CrossEntropyLoss(), metrics=metrics)
    agent, data = rl.Agent(bundle, opt, optimizer=optimizer, scheduler=scheduler), {"train": train, "test": test}
    return rl.run_rl(agent, [{"forward_model_generator": lambda _, partition: data[partition]}, *tables], opt)


def trained(state):
    return state.agent.bundle.models["policy"]


OWN = {"optimizer": torch.optim.AdamW, "scheduler": one_cycle, "accumulate": 2}


def signalled_run(folder, number):
    def signal_all(state):
        for process in (*psutil.Process().children(), psutil.Process()) if state.step == 10 else ():
            process.send_signal(number)

    os.chdir(folder)
    torch.set_num_threads(1)
    fit(noisy_loader(num_workers=2), rows(), {"onUpdate": signal_all}, out="run", **OWN, checkpoint_seconds=1e-9)
