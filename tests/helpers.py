import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import framework as rl
from framework.cli import main

ROOT = Path(__file__).parent.parent


ENV = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo"}


def python(*words, **more):
    env = os.environ | ENV
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, env=env, **more)


def as_json(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def lines(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def same_weights(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)


class Signs:
    """A plain recorded forward model: the label says whether the first input is positive."""

    def reset(self, seed):
        self.random, self.left = np.random.default_rng(seed), 5
        self.s = self.random.normal(size=3)

    def get_curr_state_rep(self):
        return self.s

    def forward(self, action):
        assert action is None
        a = int(self.s[0] > 0)
        self.s[:] = self.random.normal(size=3)  # in place, as users do
        self.left -= 1
        return {"a": a, "terminated": self.left == 0}


def signs_agent(model=None, optim=None, **options):
    defaults = {"batchsize": 8, "epoch_size": 24, "epoch_size_test": 12, "nthread": 0, "device": "cpu"}
    budget = {} if options.keys() & {"total_steps", "max_seconds"} else {"maxepoch": 2}
    opt = rl.parse_options([], **{**defaults, **budget, **options})
    return rl.Agent(
        rl.Bundle({"policy": nn.Linear(3, 2) if model is None else model}, nn.CrossEntropyLoss()), opt, optim
    )


def run_signs(*tables, model=None, optim=None, make=Signs, **options):
    agent = signs_agent(model, optim, **options)
    return rl.run_rl(agent, [{"forward_model_generator": lambda context, partition: make()}, *tables], agent.opt)
