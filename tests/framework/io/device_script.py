"""Runs every kind of job on a device, in so many ranks, and writes what came of each to rank-N.json.

A new kind of job or rule belongs in JOBS.
"""

import contextlib
import json
import re
import signal
import sys
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

import tests.standin_device as standin

# isort: split
from torchmetrics.classification import MulticlassRecall

import framework as rl
from framework.comm.ranks import own_rank
from framework.errors import RankFailed
from framework.tasks.jobs import evaluate_checkpoint
from tests.helpers import Signs, signs_agent
from tests.toy_data import fit, model, one_cycle, rows
from tests.toy_envs import Counting, tiny

CONTROL = "--total_steps 32 --epoch_size 16 --episodes 2 --num_forward_models 2 --hidden_sizes 8 --max_episode_steps 3"
CONTROL += " --normalize_obs --max_grad_norm 0.5"
MASKED, BOX = f"--env tests.toy_envs:Counting {CONTROL}", f"--env Pendulum-v1 {CONTROL}"
TENSORS = CONTROL.replace(" --max_episode_steps 3", "")  # which would send the steps through the host
ON_DEVICE = '--env_kwargs {{"device":"{device}"}}'
REPLAY, ROLLOUTS = "--warmup 8 --batchsize 4 --opt_interval 8 --normalize_interval 8", "--rollout_length 4"
GO = "--model_name resnet-1x8-sym --batchsize 4 --epoch_size 8 --epoch_size_test 5 --maxepoch 2 --no-bfloat16"
OFFLINE = "--total_steps 16 --epoch_size 8 --batchsize 4 --episodes 2 --hidden_sizes 8 --max_episode_steps 3"
JOBS = {
    "go": f"--recipe go-cpu --datasource toy --dataset_dir {{games}} {GO} --with_ownership --accumulate 2",
    "katago": "--datasource toy --dataset_dir {games} --init_from {games}/toy.bin.gz --teacher {device}/go "
    "--batchsize 4 --epoch_size 8 --epoch_size_test 5 --maxepoch 2 --no-bfloat16 --optimizer sgd",
    "self_play": "--game go --optim ppo --init_from {device}/go --board_size 5 --num_forward_models 2 "
    "--rollout_length 16 --epoch_size 8 --maxepoch 2 --episodes 2",
    "alphazero": "--game tests.toy_games:Pile --simulations 2 --num_forward_models 4 --batchsize 8 --episodes 2 "
    "--epoch_size 16 --maxepoch 2 --model_name mlp-1x8 --no-bfloat16 --optimizer sgd --keep_games 0.5",
    "three": "--game examples.games.three_in_a_row:ThreeInARow --simulations 2 --num_forward_models 2 --batchsize 16 "
    "--episodes 3 --epoch_size 30 --maxepoch 2 --model_name mlp-0x8 --no-bfloat16 --optimizer sgd",
    "hidden": "--game examples.games.kuhn:Kuhn --num_forward_models 4 --rollout_length 2 --episodes 2 --epoch_size 8 "
    "--maxepoch 2 --model_name mlp-1x8",
    "chess": "--datasource chess --dataset_dir {games} --model_name resnet-1x8 --batchsize 4 --epoch_size 8 "
    "--epoch_size_test 5 --maxepoch 2 --no-bfloat16 --optimizer sgd",
    "clone": f"--minari data-v0 {OFFLINE}",
    "td3_bc": f"--minari data-v0 --optim td3 {OFFLINE}",
    "iql": f"--minari data-v0 --optim iql {OFFLINE}",
    "double_q_learning": f"--optim double_q_learning {MASKED} {REPLAY}",
    "policy_gradient": f"--optim policy_gradient {MASKED} --batchsize 6",
    "actor_critic": f"--optim actor_critic {BOX} {ROLLOUTS}",
    "ppo": f"--optim ppo {MASKED} {ROLLOUTS} --batchsize 4 --ppo_epochs 1",
    "recurrent": f"--optim ppo {MASKED} {ROLLOUTS} --batchsize 4 --ppo_epochs 1 --recurrent lstm --sequence_length 3",
    "tensor_env": f"--optim ppo --env tests.toy_envs:Walks {ON_DEVICE} {TENSORS} {ROLLOUTS}",
    "ddpg": f"--optim ddpg {BOX} {REPLAY} --eps 0.5 --prioritized",
    "sac": f"--optim sac {BOX} {REPLAY} --ema 0.5",
    "cacla": f"--optim cacla {BOX} {REPLAY}",
    "impala": f"--optim impala {MASKED} {ROLLOUTS} --batchsize 8",
    "a3c": f"--optim a3c {BOX} {ROLLOUTS}",
}
UNREPEATABLE = ("impala", "a3c")


class Total:
    """A table with a tensor on the device."""

    def __init__(self, device):
        self.sums = {"s": torch.zeros(1, device=device)}

    def onSample(self, state):
        self.sums["s"] = self.sums["s"] + state.sample["s"].flatten()[:1].float()

    def state_dict(self):
        return self.sums

    def load_state_dict(self, saved):
        self.sums = saved


class Traffic:
    """The waits and uploads from one update to the next, when nothing else has fallen due."""

    def __init__(self):
        self.marks = []

    def onUpdate(self, state):
        self.marks.append([state.epoch, standin.COUNTS["waits"], standin.COUNTS["uploads"]])

    def least(self):
        steps = np.diff(self.marks, axis=0)
        return steps[steps[:, 0] == 0][:, 1:].min(0).tolist()


def traffic(flags, out):
    watch, budget = Traffic(), {"maxepoch": 1, "epoch_size": 96}
    words = re.sub(r"--(total_steps|epoch_size|maxepoch) \d+", "", flags).split()
    rl.train(rl.parse_options(words, device=standin.NAME, out=out, **budget), watch)
    return watch.least()


def job(flags, out, device, ranks):
    """Trains, is cut off, resumes, evaluates and predicts."""

    def train(*tables):
        opt = rl.parse_options([*flags.split(), "--device", device, "--out", out, "--resume"], nGPU=ranks)
        return rl.train(opt, Total(device), *tables)

    with contextlib.suppress(KeyboardInterrupt, RankFailed):  # the latter on an asynchronous worker
        train({"onUpdate": lambda state: signal.raise_signal(signal.SIGTERM)})
    state = train()
    assert {weight.device.type for weight in state.agent.bundle.parameters()} == {device}
    code = {name: value for name in ("env", "game") if ":" in (value := vars(state.opt).get(name) or "")}
    test = evaluate_checkpoint(f"{out}/last.safetensors", {"device": device, **code}).test_errs
    agent = rl.load_agent(f"{out}/last.safetensors", device=device)
    obs = np.ones((2, *(agent.actor.observation_shape or agent.actor.observation_space.shape)))
    mask = np.ones((2, width)) if (width := agent.actor.codec.discrete and agent.actor.codec.width) else None
    weights = [value.flatten().float().cpu() for value in state.agent.bundle.state_dict().values()]
    return {"weights": torch.cat(weights).tolist(), "test": test, "action": agent.start_episode()(obs, mask).tolist()}


def loader_job(out, device, ranks):
    """The same for a script's DataLoader, optimizer, scheduler and metrics."""
    metrics = {"recall": MulticlassRecall(2), "mean": lambda output, target: output.numpy().mean()}
    own = {"optimizer": partial(torch.optim.AdamW, foreach=False), "scheduler": one_cycle, "metrics": metrics}
    train = partial(fit, **own, accumulate=2, ema=0.5, batchsize=32, device=device, nGPU=ranks, out=out, resume=True)
    with contextlib.suppress(KeyboardInterrupt):
        train(rows(), rows(), {"onUpdate": lambda state: signal.raise_signal(signal.SIGTERM)}, make=partial(model, 0))
    state = train(rows(), rows(), make=partial(model, 0))
    agent = rl.load_agent(out, rl.Bundle(model(0)), device=device)
    weights = torch.cat([weight.flatten().cpu() for weight in agent.bundle.parameters()])
    return {"weights": weights.tolist(), "test": state.test_errs, "action": agent.predict(np.eye(3)).tolist()}


class Mixed(nn.Module):
    def __init__(self, forgotten=None):
        super().__init__()
        self.low, self.high, self.forgotten = nn.Linear(3, 3, dtype=torch.bfloat16), nn.Linear(3, 2), forgotten

    def forward(self, s):
        return self.high(self.low(s.bfloat16()).float() + (0 if self.forgotten is None else self.forgotten))


def own_model(device, *tables, forgotten=None, **options):
    agent = signs_agent(Mixed(forgotten), device=device, **options)
    return rl.run_rl(agent, [{"forward_model_generator": lambda *_: Signs()}, *tables]).step


def generator_after_resuming(device):
    standin.BACKEND.generator_state = torch.tensor([7], dtype=torch.uint8)
    own_model(device, out="generator")
    standin.BACKEND.generator_state = None
    own_model(device, out="generator", resume=True)
    return standin.BACKEND.generator_state.item()


def outcome(function, *arguments, **named):
    try:
        return function(*arguments, **named)
    except Exception:
        return traceback.format_exc()


def main(games, ranks):
    found = {}
    for device in ("cpu", standin.NAME):
        found[device] = {
            name: outcome(job, flags.format(games=games, device=device), f"{device}/{name}", device, ranks)
            for name, flags in JOBS.items()
            if device != "cpu" or name not in UNREPEATABLE
        }
        found[device]["loader"] = outcome(loader_job, f"{device}/loader", device, ranks)
    if ranks == 1:
        flags = {name: JOBS[name].format(games=games, device=standin.NAME) for name in JOBS.keys() - UNREPEATABLE}
        found["traffic"] = {name: outcome(traffic, each, f"traffic/{name}") for name, each in flags.items()}
        found["mixed"] = [outcome(own_model, standin.NAME, optimizer=name) for name in ("adam", "muon")]
        found["planted"] = outcome(own_model, standin.NAME, forgotten=torch.ones(3))
        found["generator"] = outcome(generator_after_resuming, standin.NAME)
        sizes = ((64,), (1024, 1024))
        found["auto"] = [
            rl.make_agent(Counting(), tiny("ppo", device="auto", hidden_sizes=n)).device.type for n in sizes
        ]
    Path(f"rank-{own_rank()}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
